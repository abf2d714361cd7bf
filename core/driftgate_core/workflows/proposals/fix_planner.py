"""Planning a fix that leaves out what people have set aside."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from driftgate_core.messages import suppressions as words
from driftgate_core.model.finding import Finding, Remedy
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.suppression import Suppression
from driftgate_core.model.survey import Survey
from driftgate_core.model.symptom import Kind
from driftgate_core.model.target import Target
from driftgate_core.policy.suppressions import heeded
from driftgate_core.ports.backend import PlanResult, Session
from driftgate_core.workflows.findings import suppressions
from driftgate_core.workflows.runtime.lease import Lease
from driftgate_core.workflows.runtime.ledger import Ledger

_NOT_OFFERED = (Remedy.RECURS, Remedy.KEPT)
_NO_PLAN = PlanResult(Survey(None, frozenset()))


class FixPlanner:
    """Makes plans for parts of one look at a whole target. None changes what a patch accepts."""

    def __init__(
        self,
        lease: Lease,
        session: Session,
        target: Target,
        whole: PlanResult,
        held: Mapping[str, Suppression],
        findings: Sequence[Finding],
    ) -> None:
        self._guard, self._session, self._target = lease.guard, session, target
        self._whole, self.held, self.findings = whole, held, findings
        survey = whole.survey
        self.drifted = {change.address for change in survey.changes}
        self.ignored = self.drifted - {change.address for change in heeded(target, survey.changes)}
        self.not_offered = {each.address for each in findings if each.remedy in _NOT_OFFERED}
        # For each accepted address, the drift that can't be fixed without it.
        self._blocks = {
            address: self.drifted.intersection(hold.blocks)
            for address, hold in held.items()
            if hold.sent
        }

    @classmethod
    async def after(
        cls, lease: Lease, session: Session, target: Target, whole: PlanResult
    ) -> "FixPlanner":
        async with lease.ctx.store.read() as reader:
            held = await suppressions.on(reader, target.name)
            findings = await reader.findings.open([target.name], kinds=[Kind.DRIFT])
        return cls(lease, session, target, whole, held, findings)

    @property
    def active(self) -> set[str]:
        """The drift that nobody has ignored, muted, snoozed or accepted."""
        return self.drifted - self.ignored - self.held.keys()

    @property
    def blocking(self) -> list[Suppression]:
        return [
            replace(self.held[address], blocks=tuple(sorted(blocked)))
            for address, blocked in self._blocks.items()
            if blocked
        ]

    async def for_scan(self, also: Collection[str] = ()) -> PlanResult:
        """Without what came straight back or was reverted, unless it is among `also`."""
        return await self.plan(self.active - self.not_offered.difference(also))

    async def instead_of(self, old: Proposal) -> PlanResult:
        """What a proposal is for, as things are now."""
        if not old.picked:
            return await self.for_scan(also=old.plan.addresses)
        # A later mute would have closed it, so whatever muted is in it was asked for by name.
        return await self.plan(set(old.plan.only) - self.ignored, picked=True)

    async def plan(self, addresses: Collection[str], *, picked: bool = False) -> PlanResult:
        """A `picked` plan keeps its addresses, even where they are all the drift there is."""
        wanted = set(addresses) - self._blocks.keys()
        if self._target.observe_only:
            return _NO_PLAN
        for blocked in self._blocks.values():
            blocked.difference_update(wanted)
        if wanted == self.drifted and not picked:
            return self._whole
        while plan := (result := await self._plan(wanted)).plan:
            accepted = next((each for each in plan.addresses if each in self._blocks), None)
            if accepted is None:
                return result
            # The tool's own graph saves most of the search.
            alone = (await self._plan({accepted})).plan
            needing = wanted.intersection(alone.dependents if alone else ())
            needing = needing or await self._pulling_in(accepted, sorted(wanted & self.drifted))
            self._blocks[accepted] |= needing & self.drifted
            wanted -= needing
        return _NO_PLAN

    async def _plan(self, addresses: Collection[str]) -> PlanResult:
        if self.drifted.isdisjoint(addresses):
            return _NO_PLAN
        return await self._guard(self._session.plan(tuple(sorted(addresses))))

    async def _pulling_in(self, accepted: str, addresses: Sequence[str]) -> set[str]:
        """Which of these bring it into their plan. Together they are known to."""
        if len(addresses) == 1:
            return set(addresses)
        found, middle = set[str](), len(addresses) // 2
        for half in (addresses[:middle], addresses[middle:]):
            if (plan := (await self._plan(half)).plan) and accepted in plan.addresses:
                found |= await self._pulling_in(accepted, half)
        return found or set(addresses)

    async def record(self, ledger: Ledger) -> None:
        """Note on each open patch what else waits for it, and tell the channel of more."""
        if not self._blocks:
            return
        name = self._target.name
        for address, hold in (await suppressions.on(ledger.tx, name)).items():
            blocks = tuple(sorted(self._blocks.get(address, ())))
            if not hold.sent or blocks == hold.blocks:
                continue
            updated = replace(hold, blocks=blocks)
            await ledger.tx.suppressions.save([updated])
            if not set(blocks).issubset(hold.blocks):
                await suppressions.tell(ledger, name, words.blocking(updated), None)
