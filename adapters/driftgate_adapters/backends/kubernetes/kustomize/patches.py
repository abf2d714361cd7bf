"""Putting a live value into a strategic merge patch or a JSON patch."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from driftgate_adapters.backends.kubernetes import edits
from driftgate_adapters.backends.kubernetes.edits import Edit, Step
from driftgate_adapters.backends.kubernetes.objects import Json


def take_live(document: Json, edit: Edit) -> None:
    """Give a manifest or a merge patch the live value, or take the field out of it."""
    changed = edits.undone(document, [edit])
    if edit.before is None and edits.value_at(changed, edit.path[:-1]) in ({}, []):
        emptied = Edit(edit.path[:-1], None, None)
        changed = edits.undone(changed, [emptied]) if emptied.path[1:] else changed
    document.clear()
    document.update(changed)


def override(patch: Json, edit: Edit) -> None:
    """Make a merge patch set the live value, or delete the field, whatever lies under it."""
    owner: Any = patch
    for step, following in zip(edit.path, edit.path[1:], strict=False):
        if edits.child(owner, step) is None:
            if isinstance(step, str):
                owner[step] = {} if isinstance(following, str) else []
            else:
                owner.append(dict(step))
        owner = edits.child(owner, step)
    last = edit.path[-1]
    if isinstance(last, str):
        owner[last] = edit.before
    else:
        owner[:] = [item for item in owner if not edits.matches(item, last)]
        owner.append({**last, "$patch": "delete"} if edit.before is None else edit.before)


def _pointer(item: Json, path: tuple[Step, ...]) -> str:
    pointer, value = "", item
    for step in path:
        inner = edits.child(value, step)
        part = step if isinstance(step, str) else str(list(value).index(inner))
        pointer += "/" + part.replace("~", "~0").replace("/", "~1")
        value = inner
    return pointer


def operations_for(item: Json, edit: Edit) -> list[Json]:
    """Return the JSON patch that gives a rendered object the live value.

    It tests each item that it picks by index, so the build fails if a base later moves that item.
    """
    tests = [
        {"op": "test", "path": f"{_pointer(item, edit.path[: depth + 1])}/{key}", "value": value}
        for depth, step in enumerate(edit.path)
        if isinstance(step, dict) and edits.value_at(item, edit.path[: depth + 1]) is not None
        for key, value in list(step.items())[:1]
    ]
    return [*tests, _operation(item, edit)]


def _operation(item: Json, edit: Edit) -> Json:
    path, goal = edit.path, edits.undone(item, [edit])
    if edit.before is None:
        return {"op": "remove", "path": _pointer(item, path)}
    while edits.value_at(item, path[:-1]) is None:
        path = path[:-1]
    pointer, is_new = _pointer(goal, path), edits.value_at(item, path) is None
    value, siblings = edits.value_at(goal, path), edits.value_at(goal, path[:-1])
    if is_new and isinstance(siblings, list) and siblings[-1] == value:
        pointer = pointer.rpartition("/")[0] + "/-"
    return {"op": "add" if is_new else "replace", "path": pointer, "value": value}


def operations_setting(operations: list[Any], item: Json, edit: Edit) -> Iterator[tuple[int, int]]:
    """Yield the index of each operation that sets the field, and how many steps its path has."""
    for index, each in reversed(list(enumerate(operations))):
        depth = str(each.get("path")).count("/")
        path = edit.path[:depth]
        sets = each.get("op") in ("add", "replace")
        if not sets or len(path) < depth or edits.value_at(item, path) is None:
            continue
        pointer = _pointer(item, path)
        appends = each["path"] == pointer.rpartition("/")[0] + "/-"
        if each["path"] == pointer or (appends and each["value"] == edits.value_at(item, path)):
            yield index, depth


def change_operation(operations: list[Any], index: int, depth: int, edit: Edit) -> None:
    if edit.before is None and depth == len(edit.path):
        del operations[index]
    else:
        take_live(operations[index], replace(edit, path=("value", *edit.path[depth:])))
