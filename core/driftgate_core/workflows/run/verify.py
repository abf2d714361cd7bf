"""Whether a run worked: the backend's own look, what it was meant to clear, and the checks."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from driftgate_core.errors import BackendError, NothingLooked, Unsettled
from driftgate_core.messages import coverage, health
from driftgate_core.model.finding import Remedy
from driftgate_core.model.plan import Change, Plan, Script
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.survey import Survey
from driftgate_core.model.symptom import Health, Kind, Reading
from driftgate_core.policy.verification import Verdict, judge
from driftgate_core.ports.backend import Prepared, Session
from driftgate_core.text import clip, count, duration, some
from driftgate_core.workflows.findings import checks
from driftgate_core.workflows.run.clearing import Clearing, Uncleared
from driftgate_core.workflows.runtime.cancel_scope import Stopped
from driftgate_core.workflows.runtime.lease import Lease
from driftgate_core.workflows.runtime.ledger import load

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    state: State
    note: str = ""
    # A look at the whole target, where the run took one.
    survey: Survey | None = None
    recurring: tuple[Change, ...] = ()
    new_plan: Plan | None = None
    error: str = ""
    advice: str = ""
    readings: tuple[Reading, ...] = ()
    # Something was looked at and found wrong, as against there being nothing to look at.
    refuted: bool = False
    # Only what was applied has been looked at, and it is as it should be.
    narrow: bool = False


def _refuted(note: str, error: str = "") -> Outcome:
    return Outcome(State.UNVERIFIED, note, error=error, refuted=True)


def unsettled(plan: Plan, why: Unsettled) -> Outcome:
    how = "its verification failed" if plan.script else "it didn't become healthy"
    return replace(_refuted(f"It was applied, but {how}.", str(why)), refuted=why.worse)


def _still(reading: Reading, before: Sequence[Reading]) -> str:
    same = any((each.name, each.health) == (reading.name, reading.health) for each in before)
    return f"{reading.name} is {'still' if same else 'now'} {reading.health}"


def _not_cleared(left: Sequence[Uncleared], script: Script) -> Outcome:
    """What merely went out of sight is no reason to undo a fix that may have worked."""
    wrong = [each for each in left if each.seen_wrong]
    shown = wrong or left
    what, why = health.named([each.symptom for each in shown]), clip(shown[0].why, 200).rstrip(".")
    if wrong:
        because = f": {why}" if why else f" within {duration(script.clear_timeout)}"
        return _refuted(f"Its steps ran, but {what} didn't clear{because}.")
    kept = " Nothing showed that it failed, so it wasn't undone." if script.undo else ""
    return Outcome(
        State.UNVERIFIED, f"Its steps ran, but {what} wasn't seen to clear: {why}.{kept}"
    )


class Verifier:
    def __init__(
        self, lease: Lease, session: Session, prepared: Prepared, proposal: Proposal
    ) -> None:
        self._guard, self._ctx = lease.guard, lease.ctx
        self._session, self._prepared = session, prepared
        self._lease, self._proposal, self._plan = lease, proposal, proposal.plan
        self._target = lease.ctx.estate.targets[proposal.target]

    async def verify(self, before: Sequence[Reading]) -> Outcome:
        try:
            if self._plan.order:
                ending = await self._order((await self._guard(self._prepared.verify())).note)
            else:
                ending = await self._fix()
        except Unsettled as why:
            ending = unsettled(self._plan, why)
        if ending.survey is None and not ending.narrow:
            ending = replace(ending, survey=await self._look_around())
        return await self._with_checks(ending, before)

    async def _look_around(self) -> Survey | None:
        """This keeps the findings fresh. The outcome doesn't hang on it."""
        try:
            return await self._guard(self._session.survey())
        except (BackendError, Stopped) as error:
            log.warning("the findings on %s wait for a scan: %s", self._target.name, error)
            return None

    async def _order(self, saw: str) -> Outcome:
        script, cured = self._plan.script, self._proposal.cured
        if script is None:
            touched = some(self._plan.addresses, 3)
            shown = saw or "A fresh look shows that it has taken effect."
            return Outcome(State.VERIFIED, f"Done on {touched}. {shown}")
        if not script.verify and not cured:
            return Outcome(State.UNVERIFIED, health.nothing_to_verify(self._plan))
        clearing = Clearing(self._lease, self._session, self._proposal)
        if left := await clearing.wait(script):
            return _not_cleared(left, script)
        said = ["Its steps ran."]
        if script.verify:
            said.append(saw or "Its verification passed.")
        if cured:
            said.append(f"Seen to clear: {health.named(cured)}.")
        if others := await clearing.beside():
            names = list(dict.fromkeys(map(health.with_severity, others)))
            said.append(f"Still open on the same subject: {some(names, 3)}.")
        return Outcome(State.VERIFIED, " ".join(said))

    async def _fix(self) -> Outcome:
        made = count(len(self._plan.changes), "change")
        gone = f"Applied {made}. A fresh look with {self._plan.tool} shows that the drift is gone."
        # A plugin's fix needs no `settle`, since the fresh plan below is the look.
        with suppress(NothingLooked):
            if (await self._guard(self._prepared.verify())).drift_is_gone:
                return Outcome(State.VERIFIED, gone, narrow=True)
        survey, verdict = await self._plan_afresh()
        if verdict.verified:
            return Outcome(State.VERIFIED, gone + coverage.not_checked(survey.unchecked), survey)
        if verdict.unseen:
            note = f"It was applied, but a fresh look didn't cover {some(verdict.unseen)}."
            gaps = dict.fromkeys(filter(None, map(survey.gap_over, verdict.unseen)))
            return Outcome(State.UNVERIFIED, note, survey, error="\n".join(it.text for it in gaps))
        note = (
            f"It was applied, but a fresh look still shows a difference in "
            f"{some([change.address for change in verdict.remaining], 3)}. "
            "Scans won't propose the same fix again."
        )
        ignore_rule = self._prepared.ignore_rule
        advice = ignore_rule(verdict.remaining) if ignore_rule else ""
        return Outcome(State.UNVERIFIED, note, survey, verdict.remaining, advice=advice)

    async def _plan_afresh(self) -> tuple[Survey, Verdict]:
        """Clouds can be slow to show a write, so a look that fails or disagrees is repeated."""
        waits = list(self._ctx.verify_waits)
        async with self._ctx.store.read() as reader:
            findings = await reader.findings.open([self._target.name], kinds=[Kind.DRIFT])
        recurring = {
            each.subject.fingerprint
            for each in findings
            if each.remedy is Remedy.RECURS and isinstance(each.subject, Change)
        }
        while True:
            try:
                survey = await self._guard(self._session.survey())
                verdict = judge(self._plan, survey, recurring)
                if verdict.verified or not waits:
                    return survey, verdict
            except BackendError:
                if not waits:
                    raise
            await self._guard(self._ctx.clock.sleep(waits.pop(0)))

    async def _expected(self, ending: Outcome, before: Sequence[Reading]) -> dict[str, Health]:
        """The worst that each check may be."""
        readings, order = list(before), self._plan.order
        if order and order.undoes and self._proposal.reverts:
            # Undoing a runbook brings back what it mended.
            async with self._ctx.store.read() as reader:
                receipt = (await load(reader, self._proposal.reverts)).receipt
            readings += receipt.checks_before if receipt else ()
        worst = {it.name: it.health for it in sorted(readings, key=lambda it: it.health.rank)}
        if ending.state is State.VERIFIED:
            cured = (each for each in self._proposal.cured if each.kind is Kind.CHECK)
            worst |= {each.about: Health.WORKING for each in cured}
        return worst

    async def _with_checks(self, ending: Outcome, before: Sequence[Reading]) -> Outcome:
        """A check that was failing before isn't held against a fix for something else."""
        was, waits = await self._expected(ending, before), list(self._ctx.verify_waits)

        def is_worse(reading: Reading) -> bool:
            return reading.health.rank > was.get(reading.name, Health.WORKING).rank

        while True:
            after = await self._guard(checks.read(self._ctx, self._target))
            worse = [f"{each.name} is {each.health}" for each in after if is_worse(each)]
            if not worse or not waits:
                break
            await self._guard(self._ctx.clock.sleep(waits.pop(0)))
        if worse:
            said = f"It was applied, but its checks don't bear that out: {some(worse)}."
            note = said if ending.state is State.VERIFIED else f"{ending.note} {some(worse)}."
            ending = replace(ending, state=State.UNVERIFIED, note=note, refuted=True)
        elif failing := [_still(each, before) for each in after if each.health.rank]:
            ending = replace(ending, note=f"{ending.note} But {some(failing)}.")
        return replace(ending, readings=after)
