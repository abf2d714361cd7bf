"""Finding the secrets in objects, and showing an edit without them."""

import base64
import json
import re
from dataclasses import replace

from driftgate_adapters.backends._shared.diff import Differ, Secret
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.objects import Json, content, dig
from driftgate_core.model.plan import Diff
from driftgate_core.redaction import (
    HIDDEN,
    SHORT,
    Redactor,
    is_everyday,
    is_named_secret,
    is_secret_name,
    secrets_in,
)
from driftgate_core.text import one_line

# These still never show in a Secret. Learnt, they would blank out image and host names everywhere.
_NON_SECRET_KEY = re.compile(
    r"(^|[_.-])(user(_?name)?|host(name)?|database|db(_?name)?|region|bucket|namespace)$", re.I
)


def as_stored(item: Json) -> Json:
    """Return the object as the server stores it, with a Secret's `stringData` moved to `data`."""
    if item["kind"] != "Secret" or not isinstance(item.get("stringData"), dict):
        return item
    encoded = {
        key: base64.b64encode(value.encode()).decode() if isinstance(value, str) else value
        for key, value in item["stringData"].items()
    }
    rest = {key: value for key, value in item.items() if key != "stringData"}
    return {**rest, "data": {**(item.get("data") or {}), **encoded}}


def learn_from(redactor: Redactor, item: Json | None) -> None:
    """Teach the redactor the secrets in an object.

    Short values are left out. A Secret often has a port or a flag, as other fields do.
    """
    values = list(secrets_in(content(item))) if item else []
    if item and item.get("kind") == "Secret" and isinstance(item.get("data"), dict):
        for key, encoded in item["data"].items():
            try:
                value = base64.b64decode(str(encoded)).decode(errors="replace")
            except ValueError:
                value = str(encoded)
            is_ordinary = _NON_SECRET_KEY.search(key) or is_everyday(value.strip())
            if is_secret_name(key) or not is_ordinary:
                values += [str(encoded), value]
    redactor.learn([each for each in values if len(each) >= SHORT])


def _is_secret_field(kind: str, edit: Edit) -> bool:
    *above, last = edit.path
    if kind == "Secret":
        return edit.path[0] in ("data", "stringData") or "annotations" in edit.path[:2]
    name = dig(above[-1], "name") if last == "value" and above else last
    texts = (side for side in (edit.before, edit.after) if isinstance(side, str))
    return isinstance(name, str) and any(is_named_secret(name, text) for text in texts)


def _moved(differ: Differ, edit: Edit, names: list[str]) -> str:
    """Return the part of a list in which its two orders differ."""
    differing = [
        index
        for index, pair in enumerate(zip(edit.before, edit.after, strict=True))
        if pair[0] != pair[1]
    ]
    start, end = differing[0], differing[-1] + 1
    parts = [differ.show(name).strip('"') for name in names[start:end]]
    return ", ".join([*(["…"] if start else []), *parts, *(["…"] if names[end:] else [])])


def redacted_diffs(kind: str, edit: Edit, redactor: Redactor) -> list[Diff]:
    differ, sides = Differ(redactor), [edit.before, edit.after]
    field = one_line(redactor.name(edit.short_field))
    if edit.reorders:
        was, now = (_moved(differ, edit, side) for side in sides)
        return [Diff(f"{field} (order)", was, now)]
    if _is_secret_field(kind, edit):
        sides = [None if side is None else Secret(side) for side in sides]
    elif isinstance(edit.path[-1], dict) and all(
        set(side) == {"name", "value"} for side in sides if side
    ):
        value = Edit((*edit.path, "value"), dig(edit.before, "value"), dig(edit.after, "value"))
        return [replace(each, path=field) for each in redacted_diffs(kind, value, redactor)]
    # The differ matches a list's items in any order, and the order of arguments matters.
    inside = None not in sides and edit.path[-1] not in ("args", "command")
    if inside and (diffs := list(differ.between(sides[0], sides[1], field))):
        return diffs
    return [differ.whole(sides[0], sides[1], field)]


def can_be_stored(kind: str, edit: Edit, redactor: Redactor) -> bool:
    """Whether the value from before the edit may go in a receipt."""
    if edit.before is None:
        return True
    texts = [f"{diff.before} {diff.after}" for diff in redacted_diffs(kind, edit, redactor)]
    texts.append(Differ(redactor).show(edit.before))
    whole = json.dumps([edit.path, edit.before])
    return HIDDEN not in " ".join(texts) and not redactor.reveals(whole)
