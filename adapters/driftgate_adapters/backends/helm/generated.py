"""Keeping the values that a chart generates, such as passwords, certificates and timestamps.

A value is generated if it differs between two renderings of the same chart and values.
"""

import base64
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from driftgate_adapters.backends.helm.spans import Pattern, pattern_of
from driftgate_adapters.backends.kubernetes.objects import Json, Ref, dig, name_of

PLACEHOLDER = "(generated)"
# A shorter part, such as a revision's number, may equal another by chance.
_DISTINCTIVE = 4


@dataclass(frozen=True)
class Versions:
    """One object or field, as each source has it. None is where a source lacks it."""

    rendered: Any
    # Rendered again, at another time and as another revision.
    again: Any
    # Rendered as a first install, in which `lookup` finds nothing.
    as_install: Any
    # Where its generated values are taken from, best first.
    earlier: tuple[Any, ...]

    def inside(self, pick: Callable[[Any], Any]) -> "Versions":
        earlier = tuple(found for each in self.earlier if (found := pick(each)) is not None)
        return Versions(pick(self.rendered), pick(self.again), pick(self.as_install), earlier)


@dataclass
class Keeper:
    """Puts earlier generated values into newly rendered objects."""

    # Whether a value that has no earlier one becomes the placeholder, and so is always the same.
    masks: bool = False
    # For each generated part, the one that takes its place. A chart may use a part in many fields.
    replaced: dict[str, str] = field(default_factory=dict)
    # The generated parts that have no earlier value.
    new: set[str] = field(default_factory=set)
    # The fields whose earlier value has another shape, so that its generated parts can't be told.
    unclear: list[str] = field(default_factory=list)

    def keep(self, versions: Versions, path: tuple[str, ...] = ()) -> Any:
        rendered, again, as_install = versions.rendered, versions.again, versions.as_install
        if again in (None, rendered) and as_install in (None, rendered):
            return rendered
        if isinstance(rendered, dict):
            return self._mapping(versions, path)
        if isinstance(rendered, list):
            return self._list(versions, path)
        if isinstance(rendered, str):
            return self._text(versions, path)
        if versions.earlier:
            return versions.earlier[0]
        return PLACEHOLDER if self.masks and again != rendered else rendered

    def _mapping(self, versions: Versions, path: tuple[str, ...]) -> Json:
        as_install = versions.as_install if isinstance(versions.as_install, dict) else None
        kept = {}
        for key in {**versions.rendered, **(as_install or {})}:
            inner = versions.inside(lambda each, key=key: dig(each, key))  # type: ignore[misc]
            if key not in versions.rendered:
                if inner.earlier:
                    kept[key] = inner.earlier[0]
            elif as_install is None or key in as_install or inner.earlier or not versions.earlier:
                kept[key] = self.keep(inner, (*path, key))
        return kept

    def _list(self, versions: Versions, path: tuple[str, ...]) -> list[Any]:
        rendered, again = versions.rendered, versions.again or versions.rendered
        if versions.as_install in versions.earlier and again == rendered:
            return list(versions.as_install)
        fixed = [item for item in rendered if item in again]
        kept = []
        for index, item in enumerate(rendered):
            inner = versions.inside(lambda each, index=index: _item(each, rendered, index))  # type: ignore[misc]
            if item not in fixed and not dig(item, "name"):
                # Items may have come or gone before it, so count only those that are generated.
                place = sum(each not in fixed for each in rendered[:index])
                lists = (each for each in versions.earlier if isinstance(each, list))
                others = ([old for old in each if old not in fixed] for each in lists)
                earlier = (old for each in others for old in (*each[place:], *each[:place]))
                inner = replace(inner, earlier=tuple(earlier))
            kept.append(self.keep(inner, path))
        return kept

    def _text(self, versions: Versions, path: tuple[str, ...]) -> str:
        rendered: str = versions.rendered
        earlier = [each for each in versions.earlier if isinstance(each, str)]
        if rendered in earlier[:1]:
            return rendered
        others = [
            other
            for other in (versions.as_install, versions.again)
            if isinstance(other, str) and other != rendered
        ]
        for old in earlier:
            for other in others:
                if (kept := self._with_old_parts(rendered, other, old)) is not None:
                    return kept
        if versions.again not in others:
            return rendered
        if earlier:
            self.unclear.append(".".join(path))
        (text, other), encode = decoded(rendered, versions.again)
        pattern = pattern_of(text, other)
        self.new.update(part for part in pattern.generated if part not in self.replaced)
        parts = [
            self.replaced.get(part, PLACEHOLDER if self.masks else part)
            for part in pattern.generated
        ]
        return encode(pattern.filled(parts))

    def _with_old_parts(self, rendered: str, other: str, old: str) -> str | None:
        (text, other, old), encode = decoded(rendered, other, old)
        pattern = pattern_of(text, other)
        parts = pattern.parts_in(old)
        if parts is None:
            return None
        for part, old_part in zip(pattern.generated, parts, strict=True):
            if len(part) >= _DISTINCTIVE:
                self.replaced.setdefault(part, old_part)
        return encode(pattern.filled(parts))

    def name_for(self, rendered: Json, again: Json, recorded: Sequence[Json], seed: str) -> str:
        """Return the name of an object whose name is generated, which is the same in each plan."""
        pattern = pattern_of(name_of(rendered), name_of(again))
        parts = next(
            (found for old in recorded if (found := _parts_of_name(pattern, name_of(old)))),
            [part if len(part) < _DISTINCTIVE else seed[: len(part)] for part in pattern.generated],
        )
        pairs = zip(pattern.generated, parts, strict=True)
        self.replaced |= {part: kept for part, kept in pairs if len(part) >= _DISTINCTIVE}
        return pattern.filled(parts)


def _parts_of_name(pattern: Pattern, name: str) -> list[str] | None:
    parts = pattern.parts_in(name)
    return parts if parts and pattern.filled(parts) == name else None


def _item(items: Any, rendered: list[Any], index: int) -> Any:
    """Return the item of another list that stands for one of the rendered list."""
    if not isinstance(items, list):
        return None
    if name := dig(rendered[index], "name"):
        if same := [item for item in items if dig(item, "name") == name]:
            repeats = sum(dig(item, "name") == name for item in rendered[:index])
            return same[min(repeats, len(same) - 1)]
        if len(items) != len(rendered) or dig(items[index], "name") in (
            dig(item, "name") for item in rendered
        ):
            return None
    return items[index] if len(items) == len(rendered) else None


def decoded(*texts: str) -> tuple[list[str], Callable[[str], str]]:
    """Return the texts out of base64 if they are all in it, and how to encode one again."""
    try:
        plain = [base64.b64decode(text, validate=True).decode() for text in texts]
    except ValueError:
        return list(texts), str
    if any(re.search(r"[\x00-\x08\x0e-\x1f]", text) for text in plain) or not all(
        _encoded(text) == given for text, given in zip(plain, texts, strict=True)
    ):
        return list(texts), str
    return plain, _encoded


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def key_of(item: Json, default_namespace: str) -> str:
    """Return what stands for an object in every rendering, even if its API version changes."""
    return Ref.of(item).address(default_namespace)
