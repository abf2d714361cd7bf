"""The exact differences between two objects, as edits that can be applied and undone."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from driftgate_adapters.backends.kubernetes import ordering, units
from driftgate_adapters.backends.kubernetes.objects import Json, Ref, content, copied
from driftgate_adapters.stored_keys import pin_keys

# A key of a mapping, or the fields that pick one item of a list.
Step = str | Json
_ITEM_KEYS = (("name",), ("mountPath",), ("containerPort", "protocol"), ("port", "protocol"))
# In a step, which of the items with that key is meant, from 1. The first needs none.
_NTH = "#"


@dataclass(frozen=True)
class Edit:
    """A change to one field. `before` or `after` is None where the field is absent."""

    path: tuple[Step, ...]
    before: Any
    after: Any
    # The index that an item of a list had, so that it can be put back there.
    place: int = 0
    # Whether it is about the order of a list, with the names of its items as the two sides.
    reorders: bool = False

    @property
    def keys(self) -> tuple[str, ...]:
        """The path, without the steps that pick an item of a list."""
        return tuple(step for step in self.path if isinstance(step, str))

    @property
    def short_field(self) -> str:
        """The field's name without the pod template's prefix, which fills a phone's line."""
        return self.field.removeprefix("spec.template.spec.")

    @property
    def field(self) -> str:
        text = ""
        for step in self.path:
            if isinstance(step, dict):
                text += f"[{_label(step)}]"
            else:
                text += f".{step}" if re.fullmatch(r"[\w-]+", step) else f'["{step}"]'
        return text.removeprefix(".")


pin_keys(Edit, "path before after place reorders")


def _label(key: Json) -> str:
    protocol = "" if key.get("protocol", "TCP") == "TCP" else f"/{key['protocol']}"
    nth = f"#{key[_NTH]}" if _NTH in key else ""
    return f"{next(iter(key.values()))}{protocol}{nth}"


def matches(item: Any, key: Json) -> bool:
    """Whether a list item has this key.

    A port's protocol is part of its key, and is usually left to its default.
    """
    given = {"protocol": "TCP", **item} if isinstance(item, dict) else {}
    return all(given.get(name) == value for name, value in key.items() if name != _NTH)


def between(before: Json, after: Json) -> list[Edit]:
    found = _edits(content(before), content(after), ())
    return [edit for edit in found if not _is_cosmetic(edit, before or after)]


def cosmetic(before: Json, after: Json) -> list[Edit]:
    """Return what `between` leaves out: an order or a spelling that means nothing."""
    found = _edits(content(before), content(after), ())
    return [edit for edit in found if _is_cosmetic(edit, before or after)]


def _is_cosmetic(edit: Edit, item: Json) -> bool:
    if edit.reorders or edit.before is None or edit.after is None:
        return False
    ref = Ref(item.get("apiVersion") or "", item.get("kind") or "", "", "")
    sides = [edit.before, edit.after]
    if ref.is_custom:
        sides = [units.in_one_spelling(side, edit.keys) for side in sides]
    sets = ordering.sets_in(ref)
    old, new = (ordering.with_sets_sorted(side, edit.path[-1], sets) for side in sides)
    return bool(old == new)


def entries_of(edit: Edit) -> list[Edit]:
    """Split the removal of a mapping or list into one edit per entry, if its entries have keys."""
    if not isinstance(edit.before, dict | list):
        return []
    found = _edits(edit.before, type(edit.before)(), edit.path)
    return [entry for entry in found if entry.path != edit.path]


def is_within(field: str, outer: str) -> bool:
    return field == outer or field.startswith((f"{outer}.", f"{outer}["))


def overlaps(edit: Edit, others: Iterable[Edit]) -> bool:
    """Whether its field is within one of theirs, or the other way round."""
    return any(
        is_within(edit.field, other.field) or is_within(other.field, edit.field) for other in others
    )


def _keys(items: list[Any], names: tuple[str, ...], *, may_repeat: bool) -> list[Json] | None:
    if not all(
        isinstance(item, dict) and isinstance(item.get(names[0]), str | int) for item in items
    ):
        return None
    keys = [{name: item.get(name, "TCP") for name in names} for item in items]
    if may_repeat:
        counted = zip(keys, ordering.numbered(map(str, keys)), strict=True)
        return [key if nth == 1 else {**key, _NTH: nth} for key, (_, nth) in counted]
    return keys if len({str(key) for key in keys}) == len(keys) else None


def _edits(before: Any, after: Any, path: tuple[Step, ...]) -> Iterator[Edit]:
    if before == after:
        return
    sides = [side for side in (before, after) if side is not None]
    # These are read an entry at a time, even when the first is added or the last removed.
    of_entries = path[-1:] in (("labels",), ("annotations",), ("data",), ("metadata",), ("env",))
    whole = len(sides) == 1 and not (of_entries and sides[0])
    if not whole and all(isinstance(side, dict) for side in sides):
        old, new = before or {}, after or {}
        for key in sorted({*old, *new}):
            yield from _edits(old.get(key), new.get(key), (*path, key))
    elif not whole and all(isinstance(side, list) for side in sides):
        yield from _in_list(before or [], after or [], path)
    else:
        yield Edit(path, before, after)


def _in_list(before: list[Any], after: list[Any], path: tuple[Step, ...]) -> Iterator[Edit]:
    same_items = (
        len(before) == len(after)
        and all(item in after for item in before)
        and all(item in before for item in after)
    )
    is_sequence = path[-1] in ordering.SEQUENCES
    for names in () if same_items and not is_sequence else _ITEM_KEYS:
        old, new = (_keys(side, names, may_repeat=path[-1] == "env") for side in (before, after))
        if old is not None and new is not None:
            for index, (key, item) in enumerate(zip(old, before, strict=True)):
                if key in new:
                    yield from _edits(item, after[new.index(key)], (*path, key))
                else:
                    yield Edit((*path, key), item, None, index)
            for index, (key, item) in enumerate(zip(new, after, strict=True)):
                if key not in old:
                    yield Edit((*path, key), None, item, index)
            was = [key[names[0]] for key in old if key in new]
            now = [key[names[0]] for key in new if key in old]
            if is_sequence and was != now:
                yield Edit(path, was, now, reorders=True)
            return
    yield Edit(path, before, after)


def child(value: Any, step: Step) -> Any:
    if isinstance(step, str):
        return value.get(step) if isinstance(value, dict) else None
    position = _position(value or [], step)
    return None if position is None else value[position]


def _position(items: list[Any], key: Json) -> int | None:
    found = [position for position, item in enumerate(items) if matches(item, key)]
    return next(iter(found[_nth(key) - 1 :]), None)


def _nth(step: Step) -> int:
    return int(step.get(_NTH, 1)) if isinstance(step, dict) else 1


def value_at(value: Any, path: tuple[Step, ...]) -> Any:
    for step in path:
        value = child(value, step)
    return value


def applied(item: Json, edits: Iterable[Edit]) -> Json:
    """Return a copy with each edit's `after` set."""
    return undone(item, (replace(edit, before=edit.after, after=edit.before) for edit in edits))


def undone(item: Json, edits: Iterable[Edit]) -> Json:
    """Return a copy with each edit's `before` put back."""
    item = copied(item)
    for edit in sorted(edits, key=_turn):
        if edit.reorders:
            ordering.put_in_order(value_at(item, edit.path) or [], edit.before)
        else:
            _put(item, edit.path, edit)
    return item


def _turn(edit: Edit) -> tuple[int, int]:
    """Return when to undo an edit.

    Items are taken out and sorted first, so that each one that comes back gets its old index.
    Those of a repeated key go from the last, so that the others keep their numbers.
    """
    if edit.before is None:
        return 0, -_nth(edit.path[-1])
    return (1 if edit.reorders else 2), 0


def _put(owner: Any, path: tuple[Step, ...], edit: Edit) -> None:
    step, *rest = path
    inner = child(owner, step)
    if rest:
        if inner is None and isinstance(step, str) and edit.before is not None:
            inner = owner[step] = {} if isinstance(rest[0], str) else []
        # A field of an item that has since been removed has nowhere to go.
        if inner is not None:
            _put(inner, tuple(rest), edit)
    elif isinstance(step, str):
        owner.pop(step, None)
        owner.update({} if edit.before is None else {step: edit.before})
    elif (position := _position(owner, step)) is not None:
        owner[position : position + 1] = [] if edit.before is None else [edit.before]
    elif edit.before is not None:
        # A later entry of a repeated key must stay the later one, since it overrides the others.
        after = [at + 1 for at, item in enumerate(owner) if matches(item, step)]
        owner.insert(max([edit.place, *after]), edit.before)


def merge_patch(before: Json, after: Json) -> Json:
    """Return the JSON merge patch that turns `before` into `after`."""
    patch: Json = dict.fromkeys(before.keys() - after.keys())
    for key, new in after.items():
        if (old := before.get(key)) != new:
            nested = isinstance(old, dict) and isinstance(new, dict)
            patch[key] = merge_patch(before[key], new) if nested else new
    return patch
