"""Describing one entry of a plan as a change that people can read."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from driftgate_adapters.backends._shared.diff import Differ, Placeholder, as_document, is_empty
from driftgate_adapters.backends.terraform import secrets
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.scripts import Scripts
from driftgate_adapters.nesting import DEEPEST
from driftgate_core.digest import Digester, canonical
from driftgate_core.errors import BackendError
from driftgate_core.model.plan import Action, Cause, Change, Diff
from driftgate_core.redaction import HIDDEN, Redactor
from driftgate_core.text import as_address, one_line

_ACTIONS: dict[tuple[str, ...], Action | None] = {
    ("no-op",): None,
    ("read",): None,
    ("create",): Action.CREATE,
    ("update",): Action.UPDATE,
    ("delete",): Action.DELETE,
    ("delete", "create"): Action.REPLACE,
    ("create", "delete"): Action.REPLACE,
    ("forget",): Action.FORGET,
    ("forget", "create"): Action.REPLACE,
    ("create", "forget"): Action.REPLACE,
}
_REASONS = {
    "replace_because_tainted": "an earlier apply left it half made",
    "replace_by_request": "replaced on request",
    "replace_by_triggers": "replace_triggered_by asks for it",
    "delete_because_no_resource_config": "no longer in the code",
    "delete_because_no_module": "its module is no longer in the code",
    "delete_because_wrong_repetition": "count or for_each was added or removed",
    "delete_because_count_index": "count is now smaller",
    "delete_because_each_key": "its for_each key is gone",
    "delete_because_no_move_target": "moved to an address that isn't in the code",
}
# In a new or destroyed resource, these say which one it is.
_IDENTIFYING = ("name", "filename", "bucket", "identifier", "key", "content", "input", "id")
_STEP = re.compile(r'\["(.*?)(?:"\]|$)|\[\d+\]|([\w-]+)')
_KEY = re.compile(r'(?<=\[")(?:[^"\\]|\\.)*(?="\])')


def action_of(entry: Json) -> Action | None:
    change = entry["change"]
    verbs = tuple(change["actions"])
    if verbs not in _ACTIONS:
        raise BackendError(
            f"The plan has an action that driftgate doesn't know: {one_line('+'.join(verbs))}. "
            "It can't judge the risk, so apply this plan by hand."
        )
    action = _ACTIONS[verbs]
    if action is None and entry.get("mode") != "data":
        if change.get("importing") is not None:
            return Action.IMPORT
        if entry.get("previous_address") not in (None, entry["address"]):
            return Action.MOVE
    return action


class Describer:
    def __init__(
        self, redactor: Redactor, digest: Digester, scripts: Scripts | None = None
    ) -> None:
        self._redactor, self._digest, self._scripts = redactor, digest, scripts
        self._differ = Differ(redactor)

    def address(self, address: str, deposed: str | None = None) -> str:
        """Return an address for display.

        An instance key can be an unmarked secret, so it is redacted.
        """

        def hide(key: re.Match[str]) -> str:
            secret = HIDDEN in self._redactor.name(key[0])
            return f"(sensitive {self._digest(key[0])[:8]})" if secret else key[0]

        shown = _KEY.sub(hide, address)
        return as_address(f"{shown} (deposed {deposed})" if deposed else shown)

    def address_of(self, entry: Json) -> str:
        return self.address(entry["address"], entry.get("deposed"))

    def current_state(self, entry: Json) -> str:
        return self._differ.show(secrets.sides(entry["change"])[0])

    def change(
        self,
        entry: Json,
        action: Action,
        drift: Json | None,
        undecided: Collection[str] = (),
        follows: bool = False,
    ) -> Change:
        """Describe one entry. `follows` means that it depends on another change in the plan."""
        before, after = secrets.sides(entry["change"])
        if self._scripts:
            before, after = self._scripts.outlined(before), self._scripts.outlined(after)
        # What the provider will compute for a new resource is noise. What the code sets isn't.
        diffs = [
            diff
            for diff in self._diffs(entry, action, before, after)
            if action is not Action.CREATE or diff.decided or diff.attribute in undecided
        ]
        cause = self._cause(entry, action, drift, follows, diffs)
        return Change(
            address=self.address_of(entry),
            action=action,
            cause=cause,
            fingerprint=self._digest(entry["address"], action, self._outcome(entry, diffs)),
            diffs=tuple(diffs),
            note="; ".join(self._notes(entry, action, cause)),
        )

    @staticmethod
    def _outcome(entry: Json, diffs: list[Diff]) -> Any:
        """Return the values that the change sets, without the unchanged attributes."""
        after = entry["change"].get("after")
        if not isinstance(after, dict):
            return after
        return {diff.attribute: after.get(diff.attribute) for diff in diffs}

    def _diffs(self, entry: Json, action: Action, before: Any, after: Any) -> list[Diff]:
        if entry.get("mode") == "output":
            before, after = {"value": before}, {"value": after}
        if action is Action.FORGET:
            return []
        forces = _forcing(entry["change"].get("replace_paths") or ())
        diffs = [
            replace(diff, forces_replacement=forces(diff))
            for diff in self._differ.between(before, after)
        ]
        diffs = _without_duplicate_tags(diffs)
        whole = action in (Action.CREATE, Action.DELETE)

        def display_order(diff: Diff) -> tuple[bool, bool, int]:
            position = (
                _IDENTIFYING.index(diff.path)
                if whole and diff.path in _IDENTIFYING
                else len(_IDENTIFYING)
            )
            return not diff.forces_replacement, not diff.decided, position

        return sorted(diffs, key=display_order)

    def _cause(
        self, entry: Json, action: Action, drift: Json | None, follows: bool, diffs: list[Diff]
    ) -> Cause:
        decided = [diff for diff in diffs if diff.decided]
        if drift and "delete" in drift["change"]["actions"]:
            return Cause.BOTH if _would_be_made_differently(entry, drift) else Cause.OUTSIDE
        if drift and action in (Action.UPDATE, Action.REPLACE):
            recorded, live = drift["change"].get("before") or {}, entry["change"]["before"]
            wanted = secrets.masked(entry["change"]["after"], entry["change"].get("after_unknown"))
            touched = [name for name in {diff.attribute for diff in decided} if name in wanted]
            by_hand = any(not _alike(recorded.get(name), live.get(name)) for name in touched)
            in_code = any(
                _is_new(wanted[name], recorded.get(name), live.get(name)) for name in touched
            )
            if by_hand:
                return Cause.BOTH if in_code else Cause.OUTSIDE
        tainted = entry.get("action_reason") == "replace_because_tainted"
        changing = action in (Action.UPDATE, Action.REPLACE)
        return (
            Cause.KNOCK_ON if follows and changing and not decided and not tainted else Cause.CODE
        )

    def _notes(self, entry: Json, action: Action, cause: Cause) -> list[str]:
        change, notes = entry["change"], []
        if action is Action.CREATE and cause is Cause.OUTSIDE:
            notes.append("it is gone, or no longer what was made")
        if entry.get("deposed"):
            notes.append("left over from a replacement that didn't finish")
        if reason := _REASONS.get(entry.get("action_reason", "")):
            notes.append(reason)
        if change["actions"] == ["create", "delete"]:
            notes.append("the new one is made first")
        if "forget" in change["actions"]:
            notes.append("it is left running, unmanaged")
        if entry.get("previous_address") not in (None, entry["address"]):
            notes.append(f"moved from {self.address(entry['previous_address'])}")
        if (importing := change.get("importing")) is not None:
            source = importing.get("id") or importing.get("identity")
            notes.append(f"imported from {self._differ.show(source)}" if source else "imported")
        return notes


def _without_duplicate_tags(diffs: Sequence[Diff]) -> list[Diff]:
    """Drop the `tags_all` diffs in which AWS repeats a change to `tags`."""
    seen = set(diffs)
    return [
        diff
        for diff in diffs
        if diff.attribute != "tags_all" or replace(diff, path="tags" + diff.path[8:]) not in seen
    ]


def _forcing(paths: Sequence[list[Any]]) -> Callable[[Diff], bool]:
    """Return a test of whether a diff is at, inside or around a path that forces a replacement."""
    forced = {tuple(step for step in path if isinstance(step, str)) for path in paths if path}
    around = {path[:length] for path in forced for length in range(min(len(path), DEEPEST))}

    def forces(diff: Diff) -> bool:
        steps = _STEP.findall(diff.path.partition(" line ")[0]) if forced else []
        actual = tuple(quoted or bare for quoted, bare in steps if quoted or bare)
        lengths = range(min(len(actual), DEEPEST) + 1)
        return actual in around or any(actual[:length] in forced for length in lengths)

    return forces


def _would_be_made_differently(entry: Json, drift: Json) -> bool:
    """Whether the code for a resource that is gone has changed since it was made."""
    recorded, change = drift["change"].get("before") or {}, entry["change"]
    wanted = secrets.masked(change.get("after") or {}, change.get("after_unknown"))
    # What the code leaves out says nothing: the provider filled it in last time.
    return any(
        not is_empty(value) and not _alike(recorded.get(name), value)
        for name, value in wanted.items()
    )


def _is_new(wanted: Any, recorded: Any, live: Any) -> bool:
    """Whether the code asks for something other than both the state and reality have."""
    sides = (wanted, recorded, live)
    if all(
        isinstance(side, list) and len(side) == 1 and isinstance(side[0], dict) for side in sides
    ):
        # A block carries along the live values that its code leaves out.
        return any(
            not _alike(recorded[0].get(key), value) and not _alike(live[0].get(key), value)
            for key, value in wanted[0].items()
        )
    return not _alike(recorded, wanted)


def _all_among(recorded: list[Any], others: list[Any]) -> bool:
    """Whether each of `others` matches a recorded item.

    It uses loops, as `all` and `any` take too much of the stack for the deepest values allowed.
    """
    same = set(map(canonical, recorded))
    for other in (each for each in others if canonical(each) not in same):
        for item in recorded:
            if _alike(item, other):
                break
        else:
            return False
    return True


def _alike(recorded: Any, other: Any) -> bool:
    """Whether two values are equal, ignoring empty values, item order and unknown values."""
    if isinstance(other, Placeholder) or (is_empty(recorded) and is_empty(other)):
        return True
    if isinstance(recorded, dict) and isinstance(other, dict):
        return all(_alike(recorded.get(key), other.get(key)) for key in {*recorded, *other})
    if isinstance(recorded, list) and isinstance(other, list):
        return len(recorded) == len(other) and _all_among(recorded, other)
    old, new = as_document(recorded), as_document(other)
    return _alike(old, new) if old and new else bool(recorded == other)
