"""Seeing whether the alerts, symptoms and checks that a runbook ran for have cleared."""

from collections.abc import Sequence
from dataclasses import dataclass

from driftgate_core.messages import health
from driftgate_core.messages.waits import numbers
from driftgate_core.model.finding import Finding, FindingState
from driftgate_core.model.plan import Script
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.survey import Seen
from driftgate_core.model.symptom import Health, Kind, Symptom
from driftgate_core.model.waits import Watch
from driftgate_core.policy import alert_succession
from driftgate_core.ports.backend import Session
from driftgate_core.text import clip, duration, some
from driftgate_core.workflows.findings import checks
from driftgate_core.workflows.run.verify import Outcome, steps_ran
from driftgate_core.workflows.runtime.lease import Lease, leased


@dataclass(frozen=True)
class Uncleared:
    symptom: Symptom
    # False if it couldn't be checked at all.
    is_failing: bool
    why: str = ""
    # No more updates will come for it, so waiting is no use.
    closed: bool = False


def _not_cleared(uncleared: Sequence[Uncleared], script: Script) -> Outcome:
    """Return the outcome when symptoms didn't clear.

    One that couldn't be checked is no reason to undo a fix that may have worked.
    """
    wrong = [each for each in uncleared if each.is_failing]
    shown = wrong or uncleared
    what, why = health.named([each.symptom for each in shown]), clip(shown[0].why, 200).rstrip(".")
    if wrong:
        because = f": {why}" if why else f" within {duration(script.clear_timeout)}"
        note = f"Its steps ran, but {what} didn't clear{because}."
        return Outcome(State.UNVERIFIED, note, refuted=True)
    kept = " Nothing showed that it failed, so it wasn't undone." if script.undo else ""
    return Outcome(
        State.UNVERIFIED, f"Its steps ran, but {what} wasn't seen to clear: {why}.{kept}"
    )


class Clearing:
    def __init__(self, lease: Lease, session: Session, proposal: Proposal) -> None:
        self._guard, self._ctx, self._session = lease.guard, lease.ctx, session
        self._proposal, self._target = proposal, lease.ctx.estate.targets[proposal.target]

    async def outcome(
        self, uncleared: Sequence[Uncleared], script: Script, watch: Watch, rivals: Sequence[int]
    ) -> Outcome:
        """Judge the run. `rivals` changed the target after it, and before its problem cleared."""
        if uncleared:
            return _not_cleared(uncleared, script)
        cured = health.named(self._proposal.cured)
        sentences = [steps_ran(script, watch.note), f"Seen to clear: {cured}."]
        if rivals:
            sentences.append(
                f"But {numbers(rivals)} changed {self._target.name} before that, so it isn't "
                "known whether this run helped."
            )
        elif watch.earlier_runs:
            earlier = numbers(watch.earlier_runs)
            sentences.append(
                f"{earlier} ran for the same problem just before, and may have helped."
            )
        if others := await self._related_alerts():
            names = list(dict.fromkeys(map(health.with_severity, others)))
            sentences.append(f"Still open on the same subject: {some(names, 3)}.")
        return Outcome(State.UNVERIFIED if rivals else State.VERIFIED, " ".join(sentences))

    async def _related_alerts(self) -> list[Symptom]:
        """Return the other open alerts on the same subjects as those that cleared."""
        alerts = self._cured(Kind.ALERT)
        async with self._ctx.store.read() as reader:
            firing = await reader.findings.open(None, kinds=[Kind.ALERT]) if alerts else []
            cleared = await reader.findings.latest_alerts([each.address for each in alerts])
        index = alert_succession.Firing(firing)
        return [other.symptom for each in cleared.values() for other in index.related_alerts(each)]

    def _cured(self, kind: Kind) -> list[Symptom]:
        return [each for each in self._proposal.cured if each.kind is kind]

    async def look(self) -> list[Uncleared]:
        """Return what hasn't cleared. Raises `Taken` if that needs the target, and it is in use."""
        checkers = {
            Kind.CHECK: self._checks,
            Kind.SYMPTOM: self._symptoms,
            Kind.ALERT: self._alerts,
        }
        uncleared = []
        for kind, check_kind in checkers.items():
            if cured := self._cured(kind):
                uncleared += await check_kind(cured)
        return uncleared

    async def _checks(self, cured: Sequence[Symptom]) -> list[Uncleared]:
        readings = {
            result.name: result
            for result in await self._guard(checks.read(self._ctx, self._target))
        }
        uncleared = []
        for check in cured:
            reading = readings.get(check.about)
            if why := checks.why_unseen(reading, check):
                closed = reading is None or reading.health is Health.WORKING
                uncleared.append(Uncleared(check, False, why, closed))
            elif reading and reading.health is not Health.WORKING:
                uncleared.append(Uncleared(check, True))
        return uncleared

    async def _symptoms(self, cured: Sequence[Symptom]) -> list[Uncleared]:
        # A survey in the middle of another run's apply would show neither run's result.
        async with leased(self._ctx, self._target.name, wait=False, run=self._proposal.id) as lease:
            survey = await lease.guard(self._session.survey())
        uncleared = []
        for symptom in cured:
            if (seen := survey.says_of(symptom)) is Seen.WRONG:
                uncleared.append(Uncleared(symptom, True))
            elif seen is Seen.NOT_AT_ALL:
                uncleared.append(Uncleared(symptom, False, survey.why_unseen(symptom)))
        return uncleared

    async def _alerts(self, cured: Sequence[Symptom]) -> list[Uncleared]:
        """Return the uncleared alerts.

        They are found by address, as their target may have changed.
        """
        async with self._ctx.store.read() as reader:
            found = await reader.findings.latest_alerts([each.address for each in cured])
            successors = await reader.findings.latest_alerts(
                {stored.gave_way_to for stored in found.values()}
            )
        uncleared = []
        for alert in cured:
            finding = found.get(alert.address)
            if finding and finding.state is FindingState.OPEN:
                successor = successors.get(finding.gave_way_to)
                wrong = not finding.unseen or self._refutes(successor, finding)
                uncleared.append(Uncleared(alert, wrong, finding.unseen))
            elif not (finding and finding.recovered):
                why = "it was dismissed" if finding and finding.dismissed_by else "it was closed"
                uncleared.append(Uncleared(alert, False, why, closed=True))
        return uncleared

    def _refutes(self, successor: Finding | None, finding: Finding) -> bool:
        """Whether the successor shows that the run failed.

        An alert of another name that fired before the run doesn't.
        """
        if successor is None or successor.state is not FindingState.OPEN or successor.unseen:
            return False
        if not alert_succession.is_escalation(successor, finding):
            return False
        receipt = self._proposal.receipt
        is_new = receipt is not None and successor.opened_at >= receipt.started_at
        return is_new or successor.name == finding.name
