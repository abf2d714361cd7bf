"""Whether a run worked: the backend's own look, what it was meant to clear, and the checks."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from driftgate_core.errors import BackendError, NothingLooked, Unsettled
from driftgate_core.messages import coverage, health
from driftgate_core.model.finding import Remedy
from driftgate_core.model.plan import Change, Plan
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.survey import Seen, Survey
from driftgate_core.model.symptom import Health, Kind, Reading, Symptom
from driftgate_core.policy.verification import Verdict, judge
from driftgate_core.ports import Session
from driftgate_core.text import count, duration, some
from driftgate_core.workflows import checks, unwell
from driftgate_core.workflows.lease import Lease, Stopped

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0


@dataclass(frozen=True)
class Ending:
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


def _refuted(note: str, error: str = "") -> Ending:
    return Ending(State.UNVERIFIED, note, error=error, refuted=True)


def unsettled(plan: Plan, why: Unsettled) -> Ending:
    how = "its verification failed" if plan.script else "didn't come to rest as it should"
    return replace(_refuted(f"It was applied, but {how}.", str(why)), refuted=why.worse)


class Verifier:
    def __init__(self, lease: Lease, session: Session, proposal: Proposal) -> None:
        self._guard, self._ctx, self._session = lease.guard, lease.ctx, session
        self._proposal, self._plan = proposal, proposal.plan
        self._target = lease.ctx.estate.targets[proposal.target]

    async def verify(self, before: Sequence[Reading]) -> Ending:
        try:
            if self._plan.order:
                ending = await self._order(await self._guard(self._session.settle()))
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
            return await self._guard(self._session.plan())
        except (BackendError, Stopped) as error:
            log.warning("the findings on %s wait for a scan: %s", self._target.name, error)
            return None

    async def _order(self, saw: str | None) -> Ending:
        script, cured = self._plan.script, self._proposal.cured
        if script is None:
            touched = some(self._plan.addresses, 3)
            shown = saw or "A fresh look shows that it has taken effect."
            return Ending(State.VERIFIED, f"Done on {touched}. {shown}")
        if not script.verify and not cured:
            return Ending(
                State.UNVERIFIED, "Its steps ran. It has no verification, so nothing was seen."
            )
        waited, pause = 0.0, _FIRST_PAUSE
        while left := await self._uncured():
            if waited >= script.clear_timeout.total_seconds():
                within = duration(script.clear_timeout)
                return _refuted(
                    f"Its steps ran, but {health.named(left)} didn't clear within {within}."
                )
            await self._guard(self._ctx.clock.sleep(pause))
            waited, pause = waited + pause, min(_LONGEST_PAUSE, pause * 1.5)
        seen = [saw or "Its verification passed."] * bool(script.verify)
        seen += [f"Seen to clear: {health.named(cured)}."] * bool(cured)
        return Ending(State.VERIFIED, " ".join(["Its steps ran.", *seen]))

    async def _uncured(self) -> list[Symptom]:
        cured = self._proposal.cured
        kinds, present = {each.kind for each in cured}, set[str]()
        if Kind.CHECK in kinds:
            await self._guard(checks.check(self._ctx, self._target))
        if Kind.SYMPTOM in kinds:
            survey = await self._guard(self._session.plan())
            symptoms = (each for each in cured if each.kind is Kind.SYMPTOM)
            present.update(it.address for it in symptoms if survey.says_of(it) is not Seen.RIGHT)
        async with self._ctx.store.read() as reader:
            stored = await unwell.symptoms_of(reader, self._target.name)
        present.update(each.address for each in stored if each.kind is not Kind.SYMPTOM)
        return [each for each in cured if each.address in present]

    async def _fix(self) -> Ending:
        made = count(len(self._plan.changes), "change")
        gone = f"Applied {made}. A fresh look with {self._plan.tool} shows that the drift is gone."
        # The fresh plan below is the look. Not every backend has something to wait for first.
        with suppress(NothingLooked):
            await self._guard(self._session.settle())
        with suppress(BackendError):
            if await self._guard(self._session.shows_applied()):
                return Ending(State.VERIFIED, gone, narrow=True)
        survey, verdict = await self._plan_afresh()
        if verdict.verified:
            return Ending(State.VERIFIED, gone + coverage.not_checked(survey.unchecked), survey)
        if verdict.unseen:
            note = f"It was applied, but a fresh look didn't cover {some(verdict.unseen)}."
            gaps = dict.fromkeys(filter(None, map(survey.gap_over, verdict.unseen)))
            return Ending(State.UNVERIFIED, note, survey, error="\n".join(it.text for it in gaps))
        note = (
            f"It was applied, but a fresh look still shows a difference in "
            f"{some([change.address for change in verdict.remaining], 3)}. "
            "Scans won't propose the same fix again."
        )
        advice = self._session.ignore_rule(verdict.remaining)
        return Ending(State.UNVERIFIED, note, survey, verdict.remaining, advice=advice)

    async def _plan_afresh(self) -> tuple[Survey, Verdict]:
        """Clouds can be slow to show a write, so a look that fails or disagrees is repeated."""
        waits = list(self._ctx.verify_waits)
        async with self._ctx.store.read() as reader:
            findings = await reader.open_findings([self._target.name], kinds=[Kind.DRIFT])
        recurring = {
            each.subject.fingerprint
            for each in findings
            if each.remedy is Remedy.RECURS and isinstance(each.subject, Change)
        }
        while True:
            try:
                survey = await self._guard(self._session.plan())
                verdict = judge(self._plan, survey, recurring)
                if verdict.verified or not waits:
                    return survey, verdict
            except BackendError:
                if not waits:
                    raise
            await self._guard(self._ctx.clock.sleep(waits.pop(0)))

    async def _with_checks(self, ending: Ending, before: Sequence[Reading]) -> Ending:
        """A check that was failing before isn't held against a fix for something else."""
        was, waits = {each.name: each.health for each in before}, list(self._ctx.verify_waits)
        was |= {it.about: Health.WORKING for it in self._proposal.cured if it.kind is Kind.CHECK}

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
        elif failing := [f"{it.name} is still {it.health}" for it in after if it.health.rank]:
            ending = replace(ending, note=f"{ending.note} But {some(failing)}.")
        return replace(ending, readings=after)
