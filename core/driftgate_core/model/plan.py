"""What a backend would do. Everything here is already redacted."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum

from driftgate_core.digest import canonical
from driftgate_core.model.address import Address
from driftgate_core.model.catalog import Order
from driftgate_core.model.envelope import Envelope
from driftgate_core.model.policy_result import Effect, PolicyResult
from driftgate_core.model.symptom import Kind, Symptom

# Stands for a value that a plan can't know yet.
NOT_YET_KNOWN = "(known after apply)"
# The verb of a change that the code asks for, but that no apply can make. Its note says why.
CANT_FIX = "can't fix"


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


_RANK = {action: rank for rank, action in enumerate(Action)}


class Cause(StrEnum):
    OUTSIDE = "outside"
    BOTH = "both"
    CODE = "code"
    KNOCK_ON = "knock_on"
    UNDONE = "undone"
    # The tool keeps no record that would tell a hand edit from new code.
    UNKNOWN = "unknown"
    ORDERED = "ordered"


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

    def for_digest(self) -> object:
        return self.path, self.before, self.after, self.forces_replacement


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
    # A better word than the action's own, such as "restart".
    verb: str = ""
    # How the real thing is less safe than its code, and how the change would make it so.
    weakens: tuple[str, ...] = ()
    fix_weakens: tuple[str, ...] = ()
    # It is known from the backend's memory, so a person may dismiss it.
    remembered: bool = False

    @classmethod
    def left_undone(cls, address: str, note: str) -> "Change":
        return cls(
            address, Action.INVOKE, Cause.UNDONE, address, note=note, verb="run", remembered=True
        )

    @property
    def is_blocked(self) -> bool:
        return self.verb == CANT_FIX

    @property
    def match_key(self) -> str:
        return self.address

    def for_digest(self) -> object:
        diffs = [diff.for_digest() for diff in self.diffs]
        texts = (self.note, self.verb, self.weakens, self.fix_weakens)
        return self.address, self.action, self.cause, self.fingerprint, diffs, texts

    def has_effect_of(self, other: "Change") -> bool:
        """Whether both changes have the same effect.

        A fingerprint is keyed by the target's name, so a rename empties a stored one, and the diffs
        are then compared.
        """
        if self.fingerprint:
            return self.fingerprint == other.fingerprint
        ours, theirs = ([(diff.path, diff.after) for diff in each.diffs] for each in (self, other))
        return self.action is other.action and ours == theirs


def tally_of(changes: Iterable[Change]) -> dict[tuple[Action, str], int]:
    """Count the changes by action and verb, in the order that a reviewer should meet them."""
    counted = Counter((change.action, change.verb) for change in changes)
    return dict(sorted(counted.items(), key=lambda item: _RANK[item[0][0]]))


@dataclass(frozen=True)
class Section:
    """What a reviewer reads about one part of a plan that has several."""

    title: str
    text: str
    # The part's own plan, short enough for a card, and whole.
    brief: str = ""
    detail: str = ""

    def for_digest(self) -> object:
        return self.title, self.text, self.brief, self.detail


@dataclass(frozen=True)
class Script:
    """The parts of a runbook's plan other than its steps, which are the plan's changes."""

    verify: tuple[str, ...]
    # What runs by itself if the verification fails.
    undo: tuple[str, ...]
    # How long the alert, symptom or check that it is for has to clear.
    clear_timeout: timedelta = timedelta(minutes=10)
    # What a reviewer should read before the steps, such as the commits of a deploy.
    preface: tuple[str, ...] = ()
    # How long that has to stay clear, if not as long as usual, and what verifies the undo steps.
    clear_for: timedelta | None = None
    verify_undo: tuple[str, ...] = ()
    # If there are any, they are shown in place of the steps.
    sections: tuple[Section, ...] = ()

    def for_digest(self) -> object:
        waits = (self.clear_timeout, self.clear_for)
        sections = (section.for_digest() for section in self.sections)
        return self.verify, self.undo, self.verify_undo, self.preface, waits, *sections


@dataclass(frozen=True)
class Revision:
    """The commit that a plan was made from. No digest covers it."""

    commit: str
    url: str = ""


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
    # A sentence on how far the run goes, where that is more than its changes.
    reach: str = ""
    # The lines of a small tree of what depends on the changes.
    tree: tuple[str, ...] = ()
    # What the real thing is compared with, where that isn't just the tool: "the manifests".
    source: str = ""
    # Set where the plan carries out an order, and doesn't fix drift.
    order: Order | None = None
    # The name of the one object that it is about, which break-glass takes for the target's.
    subject: str = ""
    # Something that a person must read first, however routine the plan is.
    caution: str = ""
    revertible: bool = False
    script: Script | None = None
    revision: Revision | None = None
    # A digest of the code and variables. While they stay the same, a narrow plan is enough.
    narrow_digest: str = ""
    # Short hashes of the files and accounts in the digest, by name, to tell people which changed.
    inputs: dict[str, str] = field(default_factory=dict)
    # For a runbook: a digest of how it is written, whatever values it is run with.
    version: str = ""
    # No digest covers these. They are compared on their own, with `policies_worse_than`.
    policies: tuple[PolicyResult, ...] = ()
    # It was made from a look at some addresses, and not from a whole scan. No digest covers this.
    from_narrow_look: bool = False

    def __post_init__(self) -> None:
        ranked = sorted(self.changes, key=lambda change: (_RANK[change.action], not change.weakens))
        object.__setattr__(self, "changes", tuple(ranked))

    def for_digest(self) -> object:
        """Return the plan's own digest, and everything that its card shows."""
        return (
            (self.digest, self.envelope.for_digest(), self.order and self.order.for_digest()),
            [change.for_digest() for change in self.changes],
            [change.for_digest() for change in self.side_effects],
            (self.dependents, self.unchecked, self.safe, self.tree, self.revert, self.revertible),
            (self.tool, self.source, self.subject, self.reach, self.caution),
            self.script and self.script.for_digest(),
        )

    def inputs_changed_since(self, earlier: "Plan") -> list[str]:
        if not (self.inputs and earlier.inputs):
            return []
        return sorted({name for name, _ in self.inputs.items() ^ earlier.inputs.items()})

    @property
    def changes_hash(self) -> str:
        """A digest of the changes as they are shown, which a rename doesn't alter."""
        shown = [
            (
                change.address,
                change.action,
                [(diff.path, diff.before, diff.after) for diff in change.diffs],
            )
            for change in self.changes
        ]
        return hashlib.sha256(canonical(shown)).hexdigest()

    def is_known_as(self, digest: str | None) -> bool:
        """Whether this is the plan that was declined. Only `digest` itself ever lets a plan run."""
        return digest is not None and digest in (self.digest, self.changes_hash)

    @property
    def addresses(self) -> list[str]:
        return [change.address for change in self.changes]

    @property
    def needs_reading(self) -> bool:
        """Whether a person must see it first, however routine it is."""
        return self.has_caution or bool(self.unmet_policies())

    @property
    def has_caution(self) -> bool:
        return bool(self.caution) or any(change.fix_weakens for change in self.changes)

    def unmet_policies(self, effect: Effect | None = None) -> list[str]:
        """Return the names of the policies that it didn't pass: all, or those with this effect."""
        unmet = (each for each in self.policies if not each.passed)
        return [each.name for each in unmet if effect in (None, each.effect)]

    @property
    def denied_by(self) -> list[str]:
        return self.unmet_policies(Effect.DENY)

    def policies_worse_than(self, earlier: "Plan") -> list[str]:
        before = {each.name: each for each in earlier.policies}
        return [each.name for each in self.policies if each.is_worse_than(before.get(each.name))]

    def current_values(self) -> dict[str, str]:
        """Return the values that the plan would overwrite, by address."""
        return {
            change.address: "\n".join(
                f"{diff.path}: {diff.before}" for diff in change.diffs if diff.before
            )
            for change in self.changes
        }

    def answers(self, symptom: Symptom) -> bool:
        """Whether the plan runs the order that is offered for this symptom, or the rest of it."""
        order, offer = self.order, symptom.offer
        same = order and offer and (order.action, order.args) == (offer.action, offer.args)
        return bool(same and order and not order.undoes)

    def affects(self, symptom: Symptom) -> bool:
        """Whether it changes the unhealthy thing, a part of it, or something that it depends on."""
        if symptom.kind is not Kind.SYMPTOM:
            return False
        about = Address(symptom.about)
        return about in self.dependents or any(map(about.includes, self.addresses))
