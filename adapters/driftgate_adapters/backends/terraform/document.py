"""Parsing and navigating the output of `show -json`."""

import json
import re
from collections.abc import Iterator
from typing import Any

from driftgate_adapters import nesting
from driftgate_adapters.backends._shared.shapes import first_mismatch
from driftgate_adapters.backends.terraform import shape
from driftgate_core.errors import BackendError

Json = dict[str, Any]
_INSTANCE_KEY = re.compile(r'\[(?:\d+|"(?:[^"\\]|\\.)*")\]')


def parse(data: str | bytes, what: str) -> Json:
    try:
        document = nesting.load_json(data, what)
    except ValueError as error:
        line = f" (line {error.lineno})" if isinstance(error, json.JSONDecodeError) else ""
        raise BackendError(
            f"{what} isn't JSON{line}. It should be the output of “show -json PLANFILE”."
        ) from None
    if not isinstance(document, dict) or "format_version" not in document:
        raise BackendError(f"{what} isn't the output of “show -json PLANFILE”.")
    if str(document["format_version"]).partition(".")[0] not in ("0", "1"):
        raise BackendError(f"{what} is in a newer format than this driftgate reads. Upgrade it.")
    if location := first_mismatch(shape.SHOWN, document):
        raise BackendError(
            f"{what} isn't shaped like the output of “show -json”, at {location}. Make it again."
        )
    _drop_ephemeral(document)
    return document


def _drop_ephemeral(document: Json) -> None:
    """Remove ephemeral resources, which OpenTofu lists beside the managed ones.

    Every plan opens them anew and no state keeps them, so they can't drift.
    """
    prior = (document.get("prior_state") or {}).get("values")
    lists = [document.get("resource_changes"), document.get("resource_drift")]
    for values in (document.get("values"), document.get("planned_values"), prior):
        lists += [module.get("resources") for module in _modules_in(values)]
    for entries in filter(None, lists):
        entries[:] = [entry for entry in entries if entry.get("mode") != "ephemeral"]


def without_keys(address: str) -> str:
    """Return an address without instance keys, as the code and recorded dependencies have it."""
    return _INSTANCE_KEY.sub("", address)


def _modules_in(values: Json | None) -> Iterator[Json]:
    unvisited = [(values or {}).get("root_module") or {}]
    while unvisited:
        yield (module := unvisited.pop())
        unvisited += module.get("child_modules") or ()


def resources(values: Json | None) -> Iterator[Json]:
    """Yield every resource in a state or in planned values, through all modules."""
    for module in _modules_in(values):
        yield from module.get("resources") or ()


def prior_resources(plan: Json) -> Iterator[Json]:
    return resources((plan.get("prior_state") or {}).get("values"))


def modules(plan: Json) -> Iterator[tuple[str, Json, Json]]:
    """Yield each module's address prefix, its code, and the arguments it is called with."""
    unvisited = [("", (plan.get("configuration") or {}).get("root_module") or {}, dict[str, Any]())]
    while unvisited:
        prefix, module, arguments = unvisited.pop()
        yield prefix, module, arguments
        for name, call in (module.get("module_calls") or {}).items():
            inner = f"{prefix}module.{name}."
            unvisited.append((inner, call.get("module") or {}, call.get("expressions") or {}))


def caller_of(prefix: str) -> str:
    return "".join(f"{part}." for part in prefix.split(".")[:-3])


def declarations(plan: Json) -> dict[str, tuple[str, Json]]:
    """Return the module prefix and the block of each resource in the code, by keyless address."""
    return {
        prefix + block["address"]: (prefix, block)
        for prefix, module, _ in modules(plan)
        for block in module.get("resources") or ()
    }


def references(expression: Any) -> Iterator[str]:
    if isinstance(expression, list):
        for item in expression:
            yield from references(item)
    elif isinstance(expression, dict):
        for key, item in expression.items():
            names = isinstance(item, list) and all(isinstance(name, str) for name in item)
            if key == "references" and names:
                yield from item
            elif key != "constant_value":
                yield from references(item)


def any_true(marks: Any) -> bool:
    """Whether a tree of marks, such as `after_unknown`, marks anything."""
    if isinstance(marks, dict | list):
        return any(map(any_true, marks.values() if isinstance(marks, dict) else marks))
    return marks is True
