"""What one approval allows each part to do, and whether a fresh plan stays within that."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from driftgate_adapters.backends.service.cutover.parts import DeployPart, Preparation
from driftgate_core.model.envelope import Envelope, Reversibility
from driftgate_core.model.plan import Plan
from driftgate_core.text import some


@dataclass(frozen=True)
class Preview:
    """One look at a part that comes before the point of no return."""

    part: Preparation
    # None if there is nothing to change, or if there is a `problem`.
    plan: Plan | None
    # A digest of the files, accounts and secrets that it reads.
    inputs: str
    # What it may reach.
    hosts: frozenset[str]
    # Why it can't be previewed yet.
    problem: str = ""
    # Why it needs a card of its own.
    set_apart: str = ""

    @classmethod
    async def of(cls, part: Preparation, plan: Plan | None) -> "Preview":
        inputs = await part.inputs_digest()
        if plan is None:
            return cls(part, None, inputs, frozenset())
        hosts = frozenset(part.reached_hosts())
        return cls(part, plan, inputs, hosts, set_apart=await _why_set_apart(part, plan))

    @classmethod
    async def failed(cls, part: Preparation, hosts: Collection[str], problem: str) -> "Preview":
        return cls(part, None, await part.inputs_digest(), frozenset(hosts), problem)

    @property
    def envelope(self) -> Envelope | None:
        if self.problem:
            return self.part.largest_envelope(self.hosts)
        return self.plan.envelope if self.plan else None

    def for_digest(self) -> object:
        """Leave out the problem's text, which can differ each time and allows nothing."""
        digest = self.plan and self.plan.digest
        return digest, self.inputs, sorted(self.hosts), bool(self.problem)

    def exceeded_by(self, fresh: "Preview") -> str:
        """Return how a fresh look goes beyond this approved one, or "" if it doesn't."""
        plan, allowed = fresh.plan, self.envelope
        if fresh.inputs != self.inputs:
            return "its files or accounts have changed"
        if plan is None:
            return ""
        if fresh.set_apart:
            return fresh.set_apart
        if allowed is None:
            return "it had nothing to change, and now has"
        if others := sorted(fresh.hosts - self.hosts):
            return f"it also acts on {some(others, 3)}"
        if largest([allowed, plan.envelope]) != allowed:
            return "it could do more harm than was approved"
        if plan.caution not in ("", self.plan and self.plan.caution):
            return "its plan has a new caution"
        if isinstance(self.part, DeployPart):
            return self._beyond_deploy(plan)
        return _beyond_playbook(self.plan, plan) if self.plan else ""

    def _beyond_deploy(self, fresh: Plan) -> str:
        if self.plan:
            return "" if fresh.digest == self.plan.digest else "its plan has changed"
        return "it would replace a release that is live" if fresh.revertible else ""


def _beyond_playbook(shown: Plan, fresh: Plan) -> str:
    """Allow a playbook to do less than was shown, since an earlier one may have done some of it."""
    changes = {(change.address, change.fingerprint) for change in shown.changes}
    handlers = {change.address for change in shown.side_effects}
    more = [
        *(
            each.address
            for each in fresh.changes
            if (each.address, each.fingerprint) not in changes
        ),
        *(each.address for each in fresh.side_effects if each.address not in handlers),
        *(step for step in fresh.unchecked if step not in shown.unchecked),
    ]
    return f"the card didn't show {some(more, 3)} as it would run now" if more else ""


async def _why_set_apart(part: Preparation, plan: Plan) -> str:
    if plan.envelope.reversibility is Reversibility.IRREVERSIBLE:
        return "it can't be undone"
    unmet_policies = part.context.provisions.unmet_policies
    if unmet_policies and (unmet := await unmet_policies(plan)):
        return f"it doesn't pass the policy {some(unmet, 3)}"
    return ""


def largest(envelopes: Iterable[Envelope]) -> Envelope:
    """Return the smallest envelope that holds all of these."""
    given = list(envelopes)
    return Envelope(
        max((each.reversibility for each in given), key=lambda value: value.rank),
        max((each.impact for each in given), key=lambda value: value.rank),
    )
