"""Verifying a run: with the backend, with a new scan, and by the health checks."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from driftgate_core.errors import BackendError, NoVerifyMethod, Unconfirmed, Unsettled
from driftgate_core.messages import coverage, health
from driftgate_core.model.finding import Finding, Remedy
from driftgate_core.model.plan import Cause, Change, Plan, Script
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.survey import Survey
from driftgate_core.model.symptom import Health, Kind, Reading
from driftgate_core.policy.suppressions import ignores_change, not_ignored
from driftgate_core.policy.verification import Verdict, judge
from driftgate_core.ports.backend import Prepared, Session
from driftgate_core.text import count, some
from driftgate_core.workflows.findings import checks
from driftgate_core.workflows.runtime.cancel_scope import Stopped
from driftgate_core.workflows.runtime.lease import Lease
from driftgate_core.workflows.runtime.ledger import load

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    state: State
    note: str = ""
    # A survey of the whole target, if the run made one.
    survey: Survey | None = None
    recurring: tuple[Change, ...] = ()
    new_plan: Plan | None = None
    error: str = ""
    advice: str = ""
    readings: tuple[Reading, ...] = ()
    # A check showed that it failed. False if there was only nothing to check.
    refuted: bool = False
    # Only the applied changes were checked, and they match the code.
    narrow: bool = False


@dataclass(frozen=True)
class MustClear:
    """The backend's verification passed. The problem that the run is for has yet to clear."""

    note: str


def steps_ran(script: Script, backend_note: str) -> str:
    passed = f" {backend_note or 'Its verification passed.'}" if script.verify else ""
    return f"Its steps ran.{passed}"


def unsettled(plan: Plan, why: Unsettled) -> Outcome:
    how = "its verification failed" if plan.script else "it didn't become healthy"
    how = why.how if isinstance(why, Unconfirmed) else how
    return Outcome(
        State.UNVERIFIED, f"It was applied, but {how}.", error=str(why), refuted=why.worse
    )


def is_to_be_undone(plan: Plan, outcome: Outcome) -> bool:
    return outcome.refuted and bool(plan.script and plan.script.undo)


def _describe_failing(reading: Reading, before: Sequence[Reading]) -> str:
    same = any((each.name, each.health) == (reading.name, reading.health) for each in before)
    return f"{reading.name} is {'still' if same else 'now'} {reading.health}"


class Verifier:
    def __init__(self, lease: Lease, session: Session, proposal: Proposal) -> None:
        self._guard, self._ctx, self._session = lease.guard, lease.ctx, session
        self._proposal, self._plan = proposal, proposal.plan
        self._target = lease.ctx.estate.targets[proposal.target]

    async def verify(self, prepared: Prepared, before: Sequence[Reading]) -> Outcome | MustClear:
        try:
            if self._plan.order:
                note = (await self._guard(prepared.verify())).note
                if self._plan.script and self._proposal.cured:
                    return MustClear(note)
                outcome = self._verify_order(note)
            else:
                outcome = await self._verify_fix(prepared)
        except Unsettled as why:
            outcome = unsettled(self._plan, why)
        return await self.with_checks(outcome, before)

    async def survey_after(self, outcome: Outcome) -> Outcome:
        """Add a survey, to keep the target's findings fresh. The state doesn't depend on it."""
        if outcome.survey or outcome.narrow:
            return outcome
        try:
            return replace(outcome, survey=await self._guard(self._session.survey()))
        except (BackendError, Stopped) as error:
            log.warning("the findings on %s wait for a scan: %s", self._target.name, error)
            return outcome

    def _verify_order(self, backend_note: str) -> Outcome:
        script = self._plan.script
        if script is None:
            touched = some(self._plan.addresses, 3)
            shown = backend_note or "A check shows that it has taken effect."
            return Outcome(State.VERIFIED, f"Done on {touched}. {shown}")
        if not script.verify:
            return Outcome(State.UNVERIFIED, health.nothing_to_verify(self._plan))
        return Outcome(State.VERIFIED, steps_ran(script, backend_note))

    def _applied(self, backend_note: str, unmanaged: Sequence[Change] = ()) -> str:
        """Return the note of a verified fix, which may have mended only part of an object."""
        plan, unmanaged = self._plan, not_ignored(self._target, unmanaged)
        left = [it.address for it in unmanaged if it.is_blocked and it.address in plan.addresses]
        shows = "that the drift is gone"
        if left:
            shows = f"that it worked, but there is still drift that it can't fix in {some(left, 3)}"
        made = count(len(plan.changes), "change")
        return f"Applied {made}. A new scan with {plan.tool} shows {shows}. {backend_note}".rstrip()

    async def _verify_fix(self, prepared: Prepared) -> Outcome:
        backend_note = ""
        # A plugin's fix needs no `settle`, since the fresh plan below verifies it.
        with suppress(NoVerifyMethod):
            result = await self._guard(prepared.verify())
            backend_note = result.note
            if result.drift_is_gone:
                return Outcome(State.VERIFIED, self._applied(backend_note), narrow=True)
        survey, verdict = await self._survey_with_retries()
        if verdict.verified:
            note = self._applied(backend_note, survey.unmanaged) + await self._new_drift(survey)
            return Outcome(State.VERIFIED, note + coverage.not_checked(survey.unchecked), survey)
        if verdict.unseen:
            note = f"It was applied, but a new scan didn't cover {some(verdict.unseen)}."
            gaps = dict.fromkeys(filter(None, map(survey.gap_over, verdict.unseen)))
            return Outcome(
                State.UNVERIFIED, note, survey, error="\n".join(gap.text for gap in gaps)
            )
        note = (
            f"It was applied, but a new scan still shows a difference in "
            f"{some([change.address for change in verdict.remaining], 3)}. "
            "Scans won't propose the same fix again."
        )
        ignore_rule = prepared.ignore_rule
        advice = ignore_rule(verdict.remaining) if ignore_rule else ""
        return Outcome(State.UNVERIFIED, note, survey, verdict.remaining, advice=advice)

    async def _new_drift(self, survey: Survey) -> str:
        """Name new drift, which the fix may have caused. New code is not drift."""
        known = {finding.address for finding in await self._open_drift()}
        new = [
            change.address
            for change in survey.changes
            if change.address not in known
            and change.cause is not Cause.CODE
            and not ignores_change(self._target.ignore, change)
        ]
        return f" That scan also found new drift in {some(new, 3)}." if new else ""

    async def _open_drift(self) -> list[Finding]:
        async with self._ctx.store.read() as reader:
            return await reader.findings.open([self._target.name], kinds=[Kind.DRIFT])

    async def _survey_with_retries(self) -> tuple[Survey, Verdict]:
        """Survey the target and judge the fix, with retries: clouds can be slow to show a write."""
        waits = list(self._ctx.verify_waits)
        recurring = {
            finding.subject.fingerprint
            for finding in await self._open_drift()
            if finding.remedy is Remedy.RECURS and isinstance(finding.subject, Change)
        }
        while True:
            try:
                survey = await self._guard(self._session.survey())
                verdict = judge(self._plan, survey, recurring, self._target.ignore)
                if verdict.verified or not waits:
                    return survey, verdict
            except BackendError:
                if not waits:
                    raise
            await self._guard(self._ctx.clock.sleep(waits.pop(0)))

    async def _worst_allowed(
        self, outcome: Outcome, before: Sequence[Reading]
    ) -> dict[str, Health]:
        """Return the worst acceptable health for each check."""
        readings, order = list(before), self._plan.order
        if order and order.undoes and self._proposal.reverts:
            # Undoing a runbook brings back the problem that it fixed.
            async with self._ctx.store.read() as reader:
                receipt = (await load(reader, self._proposal.reverts)).receipt
            readings += receipt.checks_before if receipt else ()
        worst = {
            reading.name: reading.health
            for reading in sorted(readings, key=lambda reading: reading.health.rank)
        }
        if outcome.state is State.VERIFIED:
            cured = (each for each in self._proposal.cured if each.kind is Kind.CHECK)
            worst |= {each.about: Health.WORKING for each in cured}
        return worst

    async def with_checks(self, outcome: Outcome, before: Sequence[Reading]) -> Outcome:
        """Add the health checks to the outcome.

        One that failed before doesn't count against the fix.
        """
        was, waits = await self._worst_allowed(outcome, before), list(self._ctx.verify_waits)
        if is_to_be_undone(self._plan, outcome):
            waits = []

        def is_worse(reading: Reading) -> bool:
            return reading.health.rank > was.get(reading.name, Health.WORKING).rank

        while True:
            after = await self._guard(checks.read(self._ctx, self._target))
            worse = [f"{each.name} is {each.health}" for each in after if is_worse(each)]
            if not worse or not waits:
                break
            await self._guard(self._ctx.clock.sleep(waits.pop(0)))
        if worse:
            failed = f"It was applied, but its health checks are failing: {some(worse)}."
            note = failed if outcome.state is State.VERIFIED else f"{outcome.note} {some(worse)}."
            outcome = replace(outcome, state=State.UNVERIFIED, note=note, refuted=True)
        elif failing := [_describe_failing(each, before) for each in after if each.health.rank]:
            outcome = replace(outcome, note=f"{outcome.note} But {some(failing)}.")
        return replace(outcome, readings=after)
