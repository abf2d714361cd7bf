"""Guessing which of a chart's values controls a field. Only a rendering can tell for sure."""

import copy
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from driftgate_adapters.backends.helm.values_files import UNSET, Assignments, Key, assignments
from driftgate_adapters.backends.kubernetes import edits
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.images import Image
from driftgate_adapters.backends.kubernetes.objects import Json, dig, name_of

# Charts put these around the name of the field that a value fills.
_FILLERS = {"extra", "additional", "count", "var", "custom"}
# Charts often give these fields other names.
_OTHER_NAMES = {"data": ("config", "configuration"), "ports": ("port",)}

# How strong the sign is, the key that it is about, and the values to try.
_Guess = tuple[float, Key, Assignments]


def _words(*names: object) -> set[str]:
    found = re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])", " ".join(map(str, names)))
    return {word.lower().removesuffix("s") for word in found}


def _keys(values: Json, above: Key = ()) -> Iterator[tuple[Key, Any]]:
    for name, value in values.items():
        yield (*above, name), value
        if isinstance(value, dict):
            yield from _keys(value, (*above, name))


def _as_images(values: Json, edit: Edit) -> Iterator[_Guess]:
    """Guess for an image that the chart puts together from its parts."""
    live, old = Image.of(edit.before), Image.of(edit.after)
    for key, parts in _keys(values):
        if not (isinstance(parts, dict) and parts.keys() & {"tag", "repository"}):
            continue
        field = next((it for it in ("repository", "image", "name") if parts.get(it)), "repository")
        wanted = {
            name: new
            for name, new, was in (("tag", live.tag, old.tag), ("digest", live.digest, old.digest))
            if new != was
        }
        current = str(parts.get(field))
        if live.repository != old.repository:
            registry = old.repository.removesuffix(current)
            wanted[field] = live.repository.removeprefix(registry)
            if registry not in ("", old.repository) and not live.repository.startswith(registry):
                wanted["registry"], _, wanted[field] = live.repository.partition("/")
        sign = 8 if old.repository.endswith(current) else 2
        yield sign, key, {(*key, name): value for name, value in wanted.items()}


def _typed_like(old: Any, text: str) -> Any:
    if isinstance(old, bool):
        return {"true": True, "false": False}.get(text, text)
    return int(text) if isinstance(old, int) and re.fullmatch(r"0|-?[1-9]\d*", text) else text


def _spelled(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _substituted(value: Any, old: str, live: str) -> Iterator[tuple[float, Any]]:
    """Yield what a value would have to be, if the old text is made from it or from a part of it."""
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            for sign, new in _substituted(item, old, live):
                changed = copy.copy(value)
                changed[name] = new
                yield sign, changed
    elif value is not None and (text := _spelled(value)):
        for found in re.finditer(rf"(?<![^\W_]){re.escape(text)}(?![^\W_])", old):
            start, end = old[: found.start()], old[found.end() :]
            if live.startswith(start) and live[len(start) :].endswith(end):
                new = live[len(start) :].removesuffix(end)
                yield 4 if text == old else 3, _typed_like(value, new)


def _by_value(values: Json, edit: Edit) -> Iterator[_Guess]:
    """Guess the keys whose value shows in the field."""
    sides = [(edit.after, edit.before)]
    if isinstance(edit.after, list) and isinstance(edit.before, list):
        sides = [pair for pair in zip(edit.after, edit.before, strict=False) if pair[0] != pair[1]]
    if len(sides) != 1 or not all(isinstance(side, str | int | float) for side in sides[0]):
        return
    old, live = map(_spelled, sides[0])
    for key, value in _keys(values):
        if not isinstance(value, dict):
            yield from ((sign, key, {key: new}) for sign, new in _substituted(value, old, live))


def _filled(current: Any, edit: Edit) -> Iterator[Any]:
    """Yield what a value may have to be. The edit's path starts at the field that it fills."""
    rest = edit.path[1:]
    if rest and isinstance(rest[0], dict) and not isinstance(current, list):
        # Variables are often given as a mapping of names to values.
        value = edit.before if rest[1:] == ("value",) else dig(edit.before, "value")
        by_name = Edit((str(rest[0].get("name")),), value, None)
        yield edits.undone(current if isinstance(current, dict) else {}, [by_name])
    if not rest and isinstance(edit.before, list) and isinstance(edit.after, list):
        added = [item for item in edit.before if item not in edit.after]
        if isinstance(current, dict):
            flags = (str(item).lstrip("-").partition("=") for item in added)
            yield current | {name: value for name, _, value in flags}
        elif isinstance(current, list | None):
            yield [*(item for item in current or () if item in edit.before), *added]
    shape = type(edit.before if edit.after is None else edit.after)
    if rest:
        shape = dict if isinstance(rest[0], str) else list
    if current is None or all(isinstance(current, it) == (shape is it) for it in (dict, list)):
        whole = edits.undone({"": current}, [replace(edit, path=("", *rest))])
        yield whole.get("", UNSET)


def _by_name(values: Json, edit: Edit) -> Iterator[_Guess]:
    """Guess the keys that are named like the field, or like a field around it."""
    for depth, step in enumerate(edit.path):
        if isinstance(step, dict) or step in ("spec", "template", "metadata", "containers"):
            continue
        names = [_words(name) for name in (step, *_OTHER_NAMES.get(step, ()))]
        for key, current in _keys(values):
            if any(name <= _words(key[-1]) for name in names):
                for new in _filled(current, replace(edit, path=edit.path[depth:])):
                    yield 4, key, assignments(current, new, key)


def _context(item: Json, edit: Edit) -> set[str]:
    """Return the words that the right key may well have."""
    steps = (dig(step, "name") if isinstance(step, dict) else step for step in edit.path)
    others = (name for key in edit.keys for name in _OTHER_NAMES.get(key, ()))
    is_on_pods = "template" in edit.keys and "containers" not in edit.keys
    return _words(item["kind"], name_of(item), *steps, *others, "pod" if is_on_pods else "")


def guesses(values: Json, item: Json, edit: Edit) -> list[Assignments]:
    """Return assignments that may give a rendered object's field its live value, best first."""
    found = [*_by_value(values, edit), *_by_name(values, edit)]
    if edit.path[-1] == "image" and isinstance(edit.before, str) and isinstance(edit.after, str):
        found += _as_images(values, edit)
    context = _context(item, edit)

    def likelihood(guess: _Guess) -> float:
        sign, key, _ = guess
        words = _words(*key) - _FILLERS
        return sign + len(words & context) - 1.5 * len(words - context) - len(key) / 10

    return [wanted for _, _, wanted in sorted(found, key=likelihood, reverse=True) if wanted]
