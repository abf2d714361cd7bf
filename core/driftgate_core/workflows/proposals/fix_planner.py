"""Planning a fix that leaves out ignored and suppressed drift, and code left to a pipeline."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from driftgate_core.messages import pipeline as pipeline_text
from driftgate_core.messages import suppressions as suppression_text
from driftgate_core.model.finding import Finding, Remedy
from driftgate_core.model.plan import Plan
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.suppression import Suppression
from driftgate_core.model.survey import Survey
from driftgate_core.model.symptom import Kind
from driftgate_core.model.target import Target
from driftgate_core.policy import pipeline
from driftgate_core.policy.suppressions import not_ignored
from driftgate_core.ports.backend import PlanResult, Session
from driftgate_core.workflows.findings import grace, pipeline_findings, suppressions
from driftgate_core.workflows.runtime.lease import Lease
from driftgate_core.workflows.runtime.ledger import Ledger

_NOT_OFFERED = (Remedy.RECURS, Remedy.KEPT)
_NO_PLAN = PlanResult(Survey(None, frozenset()))


def _changes(plan: Plan, address: str) -> bool:
    return any(change.address == address for change in (*plan.changes, *plan.side_effects))


class FixPlanner:
    """Plans fixes for parts of one target's survey. No plan changes what an open patch accepts."""

    def __init__(
        self,
        lease: Lease,
        session: Session,
        target: Target,
        whole: PlanResult,
        suppressed: Mapping[str, Suppression],
        findings: Sequence[Finding],
        in_grace: Collection[str],
    ) -> None:
        self._guard, self._session, self._target = lease.guard, session, target
        self._whole, self.suppressed, self.findings = whole, suppressed, findings
        survey = whole.survey
        self.drifted = {change.address for change in survey.changes}
        self.ignored = self.drifted - {
            change.address for change in not_ignored(target, survey.changes)
        }
        self.not_offered = {each.address for each in findings if each.remedy in _NOT_OFFERED}
        self.not_offered.update(in_grace)
        self._only_reported = {
            change.address for change in survey.changes if pipeline.is_only_reported(target, change)
        }
        # For each drift that a fix was planned for, the new code that it needs. Empty for none.
        self._needs_code: dict[str, str] = {}
        # For each accepted address, the drift that can't be fixed without it.
        self._blocks = {
            address: self.drifted.intersection(suppression.blocks)
            for address, suppression in suppressed.items()
            if suppression.sent
        }

    @classmethod
    async def after(
        cls, lease: Lease, session: Session, target: Target, whole: PlanResult
    ) -> "FixPlanner":
        async with lease.ctx.store.read() as reader:
            suppressed = await suppressions.on_target(reader, target.name)
            findings = await reader.findings.open([target.name], kinds=[Kind.DRIFT])
            earlier = await grace.stored(reader, target)
        reported, now = {each.address for each in findings}, lease.ctx.clock.now()
        waiting = pipeline.grace_after(earlier, target, whole.survey.changes, reported, now)
        in_grace = waiting.code if waiting else ()
        return cls(lease, session, target, whole, suppressed, findings, in_grace)

    @property
    def active(self) -> set[str]:
        """The drift that nobody has ignored, muted, snoozed or accepted."""
        return self.drifted - self.ignored - self.suppressed.keys()

    @property
    def blocking(self) -> list[Suppression]:
        return [
            replace(self.suppressed[address], blocks=tuple(sorted(blocked)))
            for address, blocked in self._blocks.items()
            if blocked
        ]

    def why_left_to_pipeline(self, addresses: Collection[str]) -> str:
        """Return why no fix was planned for these addresses, if new code is the reason."""
        code = self._only_reported.intersection(addresses)
        code.update(filter(None, map(self._needs_code.get, addresses)))
        return pipeline_text.left_to_pipeline(sorted(code)) if code else ""

    async def for_scan(self, also: Collection[str] = ()) -> PlanResult:
        """Plan a scan's fix.

        Drift that recurs or was reverted, and code in its grace, is left out unless in `also`.
        """
        return await self.plan(self.active - self.not_offered.difference(also))

    async def instead_of(self, old: Proposal) -> PlanResult:
        """Plan an existing proposal's fix again, as things are now."""
        if not old.picked:
            return await self.for_scan(also=old.plan.addresses)
        # A later mute would have closed it, so whatever muted is in it was asked for by name.
        return await self.plan(set(old.plan.only) - self.ignored, picked=True)

    async def plan(self, addresses: Collection[str], *, picked: bool = False) -> PlanResult:
        """Plan these addresses.

        A `picked` plan keeps its addresses, even where they are all the drift there is.
        """
        wanted = set(addresses) - self._blocks.keys() - self._only_reported
        if self._target.observe_only:
            return _NO_PLAN
        for blocked in self._blocks.values():
            blocked.difference_update(wanted)
        self._needs_code |= dict.fromkeys(wanted, "")
        if wanted == self.drifted and not picked and not self._whole_may_apply_code():
            return self._whole
        while plan := (result := await self._plan(wanted)).plan:
            accepted = next((each for each in plan.addresses if each in self._blocks), None)
            if accepted is not None:
                needing = await self._needing(accepted, wanted)
                self._blocks[accepted] |= needing & self.drifted
            elif code := pipeline.forbidden_code(self._target, plan):
                needing = await self._needing(code[0], wanted)
                self._needs_code |= dict.fromkeys(needing, code[0])
            else:
                return result
            wanted -= needing
        return _NO_PLAN

    def _whole_may_apply_code(self) -> bool:
        """A whole plan also sets the outputs that new code has changed. A partial one doesn't."""
        plan = self._whole.plan
        return bool(self._target.reports_code and plan and plan.side_effects)

    async def _needing(self, unwanted: str, wanted: set[str]) -> set[str]:
        """Return the wanted addresses that can't be fixed without the unwanted one."""
        # The tool's own graph saves most of the search.
        alone = (await self._plan({unwanted})).plan
        needing = wanted.intersection(alone.dependents if alone else ())
        return needing or await self._pulling_in(unwanted, sorted(wanted & self.drifted))

    async def _plan(self, addresses: Collection[str]) -> PlanResult:
        if self.drifted.isdisjoint(addresses):
            return _NO_PLAN
        result = await self._guard(self._session.plan(tuple(sorted(addresses))))
        if result.plan and self._whole.plan and self._whole.plan.from_narrow_look:
            # A look only proposes, so the means to apply the plan aren't needed.
            plan = replace(result.plan, from_narrow_look=True)
            return PlanResult(replace(result.survey, plan=plan))
        return result

    async def _pulling_in(self, unwanted: str, addresses: Sequence[str]) -> set[str]:
        """Find by bisection which addresses pull `unwanted` into a plan. Together they do."""
        if len(addresses) == 1:
            return set(addresses)
        found, middle = set[str](), len(addresses) // 2
        for half in (addresses[:middle], addresses[middle:]):
            if (plan := (await self._plan(half)).plan) and _changes(plan, unwanted):
                found |= await self._pulling_in(unwanted, half)
        return found or set(addresses)

    async def record(self, ledger: Ledger) -> None:
        """Record which drift open patches and new code block, and post when that grows."""
        await pipeline_findings.record_held_back(ledger, self._target, self._needs_code)
        if not self._blocks:
            return
        name = self._target.name
        for address, suppression in (await suppressions.on_target(ledger.tx, name)).items():
            blocks = tuple(sorted(self._blocks.get(address, ())))
            if not suppression.sent or blocks == suppression.blocks:
                continue
            updated = replace(suppression, blocks=blocks)
            await ledger.tx.suppressions.save([updated])
            if not set(blocks).issubset(suppression.blocks):
                await suppressions.notify(ledger, name, suppression_text.blocking(updated), None)
