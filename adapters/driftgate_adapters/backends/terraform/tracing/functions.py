"""The functions and operators that decide which way a value flows through a module.

Any other gives an unknown value. A plan checks every edit, so a gap here only costs a candidate.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from driftgate_adapters.backends.terraform.tracing.values import (
    DOCUMENT,
    FAILS,
    UNKNOWN,
    Set,
    as_text,
    at,
    is_known,
)

# The values that each function passes over on its way to the next choice.
SKIPPED: dict[str, list[Any]] = {
    "try": [FAILS],
    "lookup": [FAILS],
    "coalesce": [None, ""],
    "coalescelist": [[]],
}


def _flatten(items: list[Any]) -> Any:
    flat: list[Any] = []
    for item in items:
        inner = _flatten(item) if isinstance(item, list) else [item]
        if item is UNKNOWN or inner is UNKNOWN:
            return UNKNOWN
        flat += inner
    return flat


def _distinct(items: list[Any]) -> list[Any]:
    return [item for index, item in enumerate(items) if item not in items[:index]]


def _lookup(collection: dict[str, Any], key: Any, default: Any = FAILS) -> Any:
    found = at(collection, (key,))
    return default if found is FAILS else found


def _first(function: str, *choices: Any) -> Any:
    return next((each for each in choices if each not in SKIPPED[function]), FAILS)


def _format(pattern: str, *args: Any) -> Any:
    plain = pattern.replace("%d", "%s").replace("%v", "%s")
    return plain % tuple(map(as_text, args)) if plain.count("%") == plain.count("%s") else UNKNOWN


# These pass unknown parts along, and may be given an unknown argument.
_CHOOSING: dict[str, Callable[..., Any]] = {
    "lookup": _lookup,
    "coalesce": partial(_first, "coalesce"),
    "coalescelist": partial(_first, "coalescelist"),
    "jsonencode": lambda value: {DOCUMENT: value},
}
# These need only the outline of each argument.
_ARRANGING: dict[str, Callable[..., Any]] = {
    "merge": lambda *maps: {key: item for each in maps for key, item in (each or {}).items()},
    "concat": lambda *lists: [item for each in lists for item in each],
    "element": lambda items, index: items[index % len(items)],
    "flatten": _flatten,
    "jsondecode": lambda text: UNKNOWN if isinstance(text, str) else FAILS,
    "keys": sorted,
    "length": len,
    "one": lambda items: items[0] if items else None,
    "tolist": lambda items: items and list(items),
    "tomap": lambda value: value,
    "values": lambda value: [value[key] for key in sorted(value)],
    "&&": lambda one, other: bool(one and other),
    "||": lambda one, other: bool(one or other),
}
_COMPUTING: dict[str, Callable[..., Any]] = {
    "alltrue": all,
    "anytrue": any,
    "compact": lambda items: [item for item in items if item not in (None, "")],
    "contains": operator.contains,
    "distinct": _distinct,
    "format": _format,
    "join": lambda separator, items: separator.join(map(as_text, items)),
    "lower": str.lower,
    "max": max,
    "min": min,
    "range": lambda *bounds: list(range(*bounds)),
    "sort": sorted,
    "split": lambda separator, value: value.split(separator),
    "title": str.title,
    "tobool": lambda value: {"true": True, "false": False}[as_text(value)],
    "tonumber": float,
    "toset": lambda items: Set(_distinct(items)),
    "tostring": lambda value: None if value is None else as_text(value),
    "trimspace": str.strip,
    "trimsuffix": str.removesuffix,
    "upper": str.upper,
    "zipmap": lambda keys, items: dict(zip(keys, items, strict=True)),
    "!": operator.not_,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "+": operator.add,
    "-": lambda *operands: operands[0] - operands[1] if operands[1:] else -operands[0],
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
}


def evaluate(name: str, args: Sequence[Any]) -> Any:
    """Return what a function or an operator gives for these arguments."""
    if name == "try":
        return _first(name, *args)
    if name == "can":
        return UNKNOWN if UNKNOWN in args else FAILS not in args
    if name in ("&&", "||") and (deciding := name == "||") in args:
        return deciding
    if FAILS in args:
        return FAILS
    if name in ("==", "!=") and None in args and UNKNOWN not in args:
        return (args[0] is args[1]) == (name == "==")
    function = _CHOOSING.get(name)
    if UNKNOWN not in args:
        function = function or _ARRANGING.get(name)
    if is_known(list(args)):
        function = function or _COMPUTING.get(name)
    try:
        return function(*args) if function else UNKNOWN
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError):
        # The tool converts between types where Python doesn't, but it too fails on a null.
        return FAILS if None in args or [] in args else UNKNOWN
