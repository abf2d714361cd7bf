"""What a fix is about to overwrite, in the form that its receipt keeps.

A receipt's snapshot is for people to read. These values are exact, so that they can be written as
code. One that is secret or very large isn't kept at all, and is listed as lost.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from driftgate_adapters.backends._shared.diff import Differ, Placeholder
from driftgate_adapters.backends.terraform import secrets
from driftgate_adapters.backends.terraform.added import Addition
from driftgate_adapters.backends.terraform.additions import parts
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.values import Hasher, is_public, takes_a_secrets_place
from driftgate_adapters.stored_keys import pin_keys
from driftgate_core.model.plan import Action, Cause, Change
from driftgate_core.redaction import HIDDEN, Redactor

_LARGEST_VALUE = 2**16
_IS_SECRET = "its earlier value is secret, so it wasn't kept"
_IS_TOO_LARGE = "its earlier value was too large to keep"
_NO_WAY_BACK = {
    Action.DELETE: "it was destroyed. Reverting the commit that dropped it makes a new, empty one",
    Action.MOVE: "only the state changed",
    Action.IMPORT: "only the state changed",
    Action.FORGET: "only the state changed",
}


@dataclass(frozen=True)
class EarlierValue:
    # An attribute, and then the keys inside it.
    path: list[str]
    value: Any = field(repr=False)
    # The hash of what the fix put there. Empty if only its apply knew that.
    applied: str


@dataclass(frozen=True)
class Earlier:
    """One resource before a fix."""

    # The hash of its ID. Empty if the fix gave it a new one.
    identity: str = ""
    was_missing: bool = False
    values: list[EarlierValue] = field(default_factory=list)
    additions: list[Addition] = field(default_factory=list)
    # What can't be restored, as sentences without a full stop.
    lost: list[str] = field(default_factory=list)
    weakens: list[str] = field(default_factory=list)

    @property
    def can_be_restored(self) -> bool:
        return bool(self.was_missing or self.values or self.additions)


pin_keys(Addition, "attribute value is_entries child_type child")
pin_keys(EarlierValue, "path value applied")
pin_keys(Earlier, "identity was_missing values additions lost weakens")
_BY_ADDRESS = TypeAdapter(dict[str, Earlier])


def saved(by_address: Mapping[str, Earlier]) -> str:
    return _BY_ADDRESS.dump_json(dict(by_address)).decode()


def loaded(text: str) -> dict[str, Earlier]:
    return _BY_ADDRESS.validate_json(text)


def _differences(path: list[str], before: Any, after: Any) -> Iterator[tuple[list[str], Any, Any]]:
    """Yield the smallest parts that differ, so that a secret beside them isn't needed."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in sorted({*before, *after}):
            yield from _differences([*path, key], before.get(key), after.get(key))
    elif before != after and not isinstance(after, Placeholder):
        yield path, before, after


@dataclass(frozen=True)
class Keeper:
    root: Path
    redactor: Redactor
    hasher: Hasher

    def _why_not_kept(self, masked: Any) -> str:
        if not is_public(masked, self.redactor):
            return _IS_SECRET
        return _IS_TOO_LARGE if len(json.dumps(masked)) > _LARGEST_VALUE else ""

    def earlier(
        self, resource: Resource, change: Change | None, additions: Sequence[Addition]
    ) -> Earlier:
        """`change` is what the root's own plan does to the resource."""
        action = change.action if change else None
        if action in _NO_WAY_BACK and not additions:
            return Earlier(lost=[_NO_WAY_BACK[action]])
        if action is Action.CREATE:
            return self._created(resource)
        identity = "" if action is Action.REPLACE else self.hasher(resource.live.get("id"))
        kept = Earlier(identity)
        if change and change.cause is not Cause.KNOCK_ON:
            self._keep_values(kept, resource, change)
        for addition in additions:
            masked = resource.masked({addition.attribute: addition.value})
            if why := self._why_not_kept([masked, addition.child]):
                kept.lost.append(f"{addition.attribute}: {why}")
            elif any(part.unread for part, *_ in parts.of(resource, addition, None)):
                kept.lost.append(f"{addition.attribute}: only their names were ever read")
            else:
                kept.additions.append(addition)
        return kept

    def _keep_values(self, kept: Earlier, resource: Resource, change: Change) -> None:
        before, after = secrets.sides(resource.entry["change"])
        for name in dict.fromkeys(diff.attribute for diff in change.diffs if diff.decided):
            if name == "tags_all" or not resource.is_planned(name):
                continue
            old, new = before.get(name), after.get(name)
            # The old value of a secret is one too, even if nothing marks it.
            diffs = Differ(self.redactor).between({name: old}, {name: new})
            is_secret = any(HIDDEN in f"{each.path} {each.before} {each.after}" for each in diffs)
            for path, value, applied in _differences([name], old, new):
                if why := _IS_SECRET if is_secret else self._why_not_kept({path[-1]: value}):
                    kept.lost.append(f"{name}: {why}")
                    break
                applied_hash = self.hasher(applied) if is_public(applied, self.redactor) else ""
                kept.values.append(EarlierValue(path, value, applied_hash))

    def _created(self, resource: Resource) -> Earlier:
        """Keep a local file's edited content. The local provider reports such a file as gone."""
        name = resource.wanted.get("filename") if resource.type.startswith("local_") else None
        if not isinstance(name, str) or not (path := self.root / name).is_file():
            return Earlier(was_missing=True)
        try:
            with path.open(encoding="utf-8", newline="") as file:
                content = file.read(_LARGEST_VALUE + 1)
        except (OSError, UnicodeDecodeError):
            return Earlier(lost=["content: the file couldn't be read as text"])
        wanted = secrets.sides(resource.entry["change"])[1].get("content")
        is_secret = takes_a_secrets_place(content, wanted, self.redactor)
        if why := _IS_SECRET if is_secret else self._why_not_kept(content):
            return Earlier(lost=[f"content: {why}"])
        if wanted in (None, content):
            return Earlier(lost=["the file was there, and no earlier content of it is known"])
        return Earlier(values=[EarlierValue(["content"], content, self.hasher(wanted))])
