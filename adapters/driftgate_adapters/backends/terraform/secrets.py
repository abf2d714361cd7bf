"""Finding the secrets in a plan, a state and a root's inputs.

Terraform's marks don't follow a value into computed attributes, so each marked value is also
learnt, to be hidden wherever else it turns up.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from driftgate_adapters.backends._shared.diff import Placeholder, Secret
from driftgate_adapters.backends.terraform import document
from driftgate_adapters.backends.terraform.document import Json
from driftgate_core.model.plan import NOT_YET_KNOWN
from driftgate_core.redaction import Redactor, is_everyday, is_secret_name, recognition

UNKNOWN = Placeholder(NOT_YET_KNOWN)
_STRING = re.compile(r'"((?:[^"\\\n]|\\.)*+)"?+(\s*+[:=])?|<<-?(\w++)\s(.*?)(?:\3|\Z)', re.S)
_VARIABLE_BLOCK = re.compile(r'^[ \t]*+variable\s+"[^"]*"\s*\{(.*?)(?=^\w+\s+["{]|\Z)', re.S | re.M)


def _inside(marks: Any, key: str | int) -> Any:
    if isinstance(marks, dict):
        return marks.get(key)
    fits = isinstance(marks, list) and isinstance(key, int) and key < len(marks)
    return marks[key] if fits else None


def masked(value: Any, unknown: Any, *sensitive: Any) -> Any:
    """Return the value with `UNKNOWN` and `Secret` put in wherever the trees of marks say so."""
    if unknown is True:
        return UNKNOWN
    if any(marks is True for marks in sensitive):
        return None if value is None else Secret(value)

    def descend(key: str | int, item: Any) -> Any:
        return masked(item, _inside(unknown, key), *(_inside(marks, key) for marks in sensitive))

    if isinstance(value, dict):
        keys = [*value, *(unknown if isinstance(unknown, dict) else ())]
        return {key: descend(key, value.get(key)) for key in dict.fromkeys(keys)}
    if isinstance(value, list):
        return [descend(index, item) for index, item in enumerate(value)]
    return value


def sides(change: Json) -> tuple[Any, Any]:
    """Return a change's before and after, masked. What either side marks is hidden on both."""
    marks = change.get("before_sensitive"), change.get("after_sensitive")
    return (
        masked(change.get("before"), None, *marks),
        masked(change.get("after"), change.get("after_unknown"), *marks),
    )


def _is_plain_parameter(kind: object, values: Any) -> bool:
    """Whether this is an SSM parameter of a type that isn't secret.

    The AWS provider marks the value of every type.
    """
    plain = isinstance(values, dict) and values.get("type") in ("String", "StringList")
    return kind == "aws_ssm_parameter" and plain


def _marked(value: Any, marks: Any) -> Iterator[Any]:
    if marks is True:
        yield value
    elif isinstance(marks, dict | list):
        for key, inner in marks.items() if isinstance(marks, dict) else enumerate(marks):
            if inner:
                yield from _marked(_inside(value, key), inner)


def _with_marks(shown: Json) -> Iterator[tuple[object, Any, Any]]:
    """Yield the type, values and marks of every resource and output in a plan or a state."""
    prior = (shown.get("prior_state") or {}).get("values")
    for values in (shown.get("values"), shown.get("planned_values"), prior):
        for resource in document.resources(values):
            yield resource.get("type"), resource.get("values"), resource.get("sensitive_values")
        for output in ((values or {}).get("outputs") or {}).values():
            yield None, output.get("value"), output.get("sensitive")
    for entry in _entries(shown):
        kind, change = entry.get("type"), entry["change"]
        for marks in (change.get("before_sensitive"), change.get("after_sensitive")):
            yield kind, change.get("before"), marks
            yield kind, change.get("after"), marks


def _entries(shown: Json) -> Iterator[Json]:
    yield from (*(shown.get("resource_changes") or ()), *(shown.get("resource_drift") or ()))
    yield from ({"change": change} for change in (shown.get("output_changes") or {}).values())


def learn_from(redactor: Redactor, shown: Json) -> set[str]:
    """Teach the redactor the secrets in a plan or a state. Return the resources that have one."""
    learn_marked(redactor, shown)
    holders = {
        resource["address"]
        for resource in document.prior_resources(shown)
        if not _is_plain_parameter(resource.get("type"), resource.get("values"))
        and any(_marked(resource.get("values"), resource.get("sensitive_values")))
    }
    for entry in _entries(shown):
        change = entry["change"]
        before, after = change.get("before"), change.get("after")
        is_same = change.get("actions") == ["no-op"] and before == after
        named = list(recognition.secrets_in([before] if is_same else [before, after]))
        redactor.learn(named)
        if named and "address" in entry:
            holders.add(entry["address"])
    return holders


def learn_marked(redactor: Redactor, shown: Json) -> None:
    """Teach the redactor the marked values and the secret variables."""
    marked, everyday = list[Any](), set[str]()
    for kind, values, marks in _with_marks(shown):
        if not _is_plain_parameter(kind, values):
            marked += _marked(values, marks)
        elif is_everyday(word := str(values.get("value"))):
            everyday.add(word)
    # Whatever takes a parameter's value takes its mark too.
    redactor.learn([value for value in marked if not (everyday and str(value) in everyday)])
    given = shown.get("variables") or {}
    # Innermost first, so that a variable which feeds a secret one is known to be secret too.
    feeding: set[tuple[str, str]] = set()
    for prefix, module, arguments in sorted(
        document.modules(shown), key=lambda module: -len(module[0])
    ):
        for name, variable in (module.get("variables") or {}).items():
            if variable.get("sensitive") or is_secret_name(name) or (prefix, name) in feeding:
                argument = arguments.get(name) or {}
                redactor.learn(variable.get("default"))
                redactor.learn(argument.get("constant_value"))
                redactor.learn(None if prefix else (given.get(name) or {}).get("value"))
                for parts in (each.split(".") for each in document.references(argument)):
                    if parts[0] == "var" and parts[1:]:
                        feeding.add((document.caller_of(prefix), parts[1]))


def learn_inputs(
    redactor: Redactor, root: Path, var_files: Iterable[Path], env: Mapping[str, str]
) -> None:
    """Teach the redactor every input that could be secret, when no plan says which are."""
    texts = [value for name, value in env.items() if name.startswith("TF_VAR_")]
    redactor.learn(texts)
    for path in [*var_files, *root.glob("*.tfvars*"), *root.glob("*.tf")]:
        with suppress(OSError):
            text = path.read_text(encoding="utf-8-sig", errors="replace")
            if path.suffix == ".tf":
                texts += [block for block in _VARIABLE_BLOCK.findall(text) if "sensitive" in block]
            else:
                texts.append(text)
    for text in texts:
        found = _STRING.findall(text)
        redactor.learn([quoted or heredoc for quoted, is_key, _, heredoc in found if not is_key])
