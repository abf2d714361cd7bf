"""Waiting, after a runbook's steps, for its alerts, symptoms and checks to clear."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from driftgate_core.model.finding import Finding, FindingState
from driftgate_core.model.plan import Script
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.survey import Seen
from driftgate_core.model.symptom import Health, Kind, Symptom
from driftgate_core.policy import alert_succession
from driftgate_core.ports.backend import Session
from driftgate_core.workflows.findings import checks
from driftgate_core.workflows.runtime.lease import Lease

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0


@dataclass(frozen=True)
class Uncleared:
    symptom: Symptom
    # False if it couldn't be checked at all.
    is_failing: bool
    why: str = ""
    # No more updates will come for it, so waiting is no use.
    closed: bool = False


class Clearing:
    def __init__(self, lease: Lease, session: Session, proposal: Proposal) -> None:
        self._guard, self._ctx, self._session = lease.guard, lease.ctx, session
        self._proposal, self._target = proposal, lease.ctx.estate.targets[proposal.target]

    async def wait(self, script: Script) -> list[Uncleared]:
        """Wait for the symptoms to clear.

        Returns those that didn't in time, or didn't stay clear.
        """
        timeout = script.clear_timeout.total_seconds()
        usual = max(map(alert_succession.clear_for, self._proposal.cured), default=timedelta())
        needed = min(usual, script.clear_timeout) if script.clear_for is None else script.clear_for
        waited, clear_since, pause = 0.0, None, _FIRST_PAUSE
        while True:
            if uncleared := await self._uncleared():
                if waited >= timeout or all(each.closed for each in uncleared):
                    return uncleared
                clear_since, until = None, timeout
            else:
                clear_since = waited if clear_since is None else clear_since
                if waited >= (until := clear_since + needed.total_seconds()):
                    return []
            await self._guard(self._ctx.clock.sleep(min(pause, until - waited)))
            waited, pause = min(waited + pause, until), min(_LONGEST_PAUSE, pause * 1.5)

    async def related_alerts(self) -> list[Symptom]:
        """Return the other open alerts on the same subjects as those that cleared."""
        alerts = self._cured(Kind.ALERT)
        async with self._ctx.store.read() as reader:
            firing = await reader.findings.open(None, kinds=[Kind.ALERT]) if alerts else []
            cleared = await reader.findings.latest_alerts([each.address for each in alerts])
        index = alert_succession.Firing(firing)
        return [other.symptom for each in cleared.values() for other in index.related_alerts(each)]

    def _cured(self, kind: Kind) -> list[Symptom]:
        return [each for each in self._proposal.cured if each.kind is kind]

    async def _uncleared(self) -> list[Uncleared]:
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
        survey, uncleared = await self._guard(self._session.survey()), []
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
