"""What a backend saw, and what it would do about it. Everything here is already redacted."""

import re
from dataclasses import dataclass
from enum import StrEnum

from driftgate_core.model.envelope import Envelope

# Stands for a value that a plan can't know yet.
NOT_YET_KNOWN = "(known after apply)"


class Action(StrEnum):
    """In the order a reviewer should meet them."""

    DELETE = "delete"
    REPLACE = "replace"
    UPDATE = "update"
    CREATE = "create"
    INVOKE = "invoke"
    FORGET = "forget"
    IMPORT = "import"
    MOVE = "move"

    @property
    def destroys(self) -> bool:
        return self in (Action.DELETE, Action.REPLACE)

    @property
    def leaves_nothing(self) -> bool:
        """Whether the address is meant to be absent afterwards."""
        return self in (Action.DELETE, Action.FORGET, Action.INVOKE)


class Cause(StrEnum):
    OUTSIDE = "outside"
    BOTH = "both"
    CODE = "code"
    KNOCK_ON = "knock_on"


@dataclass(frozen=True)
class Diff:
    """One attribute. A side is None where the attribute is absent."""

    path: str
    before: str | None
    after: str | None
    forces_replacement: bool = False

    @property
    def decided(self) -> bool:
        return self.after != NOT_YET_KNOWN

    @property
    def attribute(self) -> str:
        """The top-level attribute that the path starts with."""
        return re.split(r"[.\[ ]", self.path)[0]


@dataclass(frozen=True)
class Change:
    address: str
    action: Action
    cause: Cause
    # Covers what the change would bring about but not what is there now, so it stays the same
    # for a change that comes back after every apply.
    fingerprint: str
    diffs: tuple[Diff, ...] = ()
    note: str = ""


@dataclass(frozen=True)
class Plan:
    changes: tuple[Change, ...]
    envelope: Envelope
    digest: str
    # The tool's name as people know it.
    tool: str
    revert: tuple[str, ...]
    dependents: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    # What follows from the changes without being drift itself, such as outputs.
    side_effects: tuple[Change, ...] = ()
    # The addresses that were asked for. Empty for the whole target.
    only: tuple[str, ...] = ()
    # In a plan that destroys, the changes that can be made without any destroy.
    safe: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        order = list(Action)
        ranked = sorted(self.changes, key=lambda change: order.index(change.action))
        object.__setattr__(self, "changes", tuple(ranked))


@dataclass(frozen=True)
class Survey:
    """One successful look at a target."""

    plan: Plan | None
    # Every address the look covered.
    seen: frozenset[str]
    # Changes made outside that the code has no opinion on, so there is nothing to apply.
    unmanaged: tuple[Change, ...] = ()

    @property
    def changes(self) -> tuple[Change, ...]:
        return self.plan.changes if self.plan else ()
