"""Waiting, after a runbook's steps, for what it was offered on to be seen right."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from driftgate_core.model.finding import Finding, FindingState
from driftgate_core.model.plan import Script
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.survey import Seen
from driftgate_core.model.symptom import Health, Kind, Symptom
from driftgate_core.policy import escalation
from driftgate_core.ports.backend import Session
from driftgate_core.workflows.findings import checks
from driftgate_core.workflows.runtime.lease import Lease

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0


@dataclass(frozen=True)
class Uncleared:
    symptom: Symptom
    # As against not being seen at all.
    seen_wrong: bool
    why: str = ""
    # Nothing more will be heard of it, so waiting is no use.
    closed: bool = False


class Clearing:
    def __init__(self, lease: Lease, session: Session, proposal: Proposal) -> None:
        self._guard, self._ctx, self._session = lease.guard, lease.ctx, session
        self._proposal, self._target = proposal, lease.ctx.estate.targets[proposal.target]

    async def wait(self, script: Script) -> list[Uncleared]:
        """Returns what wasn't seen right in time, or didn't stay so."""
        patience = script.clear_timeout.total_seconds()
        usual = max(map(escalation.clear_for, self._proposal.cured), default=timedelta())
        needed = min(usual, script.clear_timeout) if script.clear_for is None else script.clear_for
        waited, clear_since, pause = 0.0, None, _FIRST_PAUSE
        while True:
            if left := await self._uncleared():
                if waited >= patience or all(each.closed for each in left):
                    return left
                clear_since, until = None, patience
            else:
                clear_since = waited if clear_since is None else clear_since
                if waited >= (until := clear_since + needed.total_seconds()):
                    return []
            await self._guard(self._ctx.clock.sleep(min(pause, until - waited)))
            waited, pause = min(waited + pause, until), min(_LONGEST_PAUSE, pause * 1.5)

    async def beside(self) -> list[Symptom]:
        """The other alerts that are open on the subjects of those that cleared."""
        alerts = self._cured(Kind.ALERT)
        async with self._ctx.store.read() as reader:
            firing = await reader.findings.open(None, kinds=[Kind.ALERT]) if alerts else []
            cleared = await reader.findings.latest_alerts([each.address for each in alerts])
        index = escalation.Firing(firing)
        return [other.symptom for each in cleared.values() for other in index.beside(each)]

    def _cured(self, kind: Kind) -> list[Symptom]:
        return [each for each in self._proposal.cured if each.kind is kind]

    async def _uncleared(self) -> list[Uncleared]:
        looks = {Kind.CHECK: self._checks, Kind.SYMPTOM: self._symptoms, Kind.ALERT: self._alerts}
        left = []
        for kind, look in looks.items():
            if cured := self._cured(kind):
                left += await look(cured)
        return left

    async def _checks(self, cured: Sequence[Symptom]) -> list[Uncleared]:
        readings = {it.name: it for it in await self._guard(checks.read(self._ctx, self._target))}
        left = []
        for check in cured:
            reading = readings.get(check.about)
            if why := checks.why_unseen(reading, check):
                closed = reading is None or reading.health is Health.WORKING
                left.append(Uncleared(check, False, why, closed))
            elif reading and reading.health is not Health.WORKING:
                left.append(Uncleared(check, True))
        return left

    async def _symptoms(self, cured: Sequence[Symptom]) -> list[Uncleared]:
        survey, left = await self._guard(self._session.survey()), []
        for symptom in cured:
            if (seen := survey.says_of(symptom)) is Seen.WRONG:
                left.append(Uncleared(symptom, True))
            elif seen is Seen.NOT_AT_ALL:
                left.append(Uncleared(symptom, False, survey.why_unseen(symptom)))
        return left

    async def _alerts(self, cured: Sequence[Symptom]) -> list[Uncleared]:
        """By address alone, since the configuration may have put them on another target."""
        async with self._ctx.store.read() as reader:
            found = await reader.findings.latest_alerts([each.address for each in cured])
            successors = await reader.findings.latest_alerts(
                {it.gave_way_to for it in found.values()}
            )
        left = []
        for alert in cured:
            finding = found.get(alert.address)
            if finding and finding.state is FindingState.OPEN:
                successor = successors.get(finding.gave_way_to)
                wrong = not finding.unseen or self._refutes(successor, finding)
                left.append(Uncleared(alert, wrong, finding.unseen))
            elif not (finding and finding.recovered):
                why = "it was dismissed" if finding and finding.dismissed_by else "it was closed"
                left.append(Uncleared(alert, False, why, closed=True))
        return left

    def _refutes(self, successor: Finding | None, finding: Finding) -> bool:
        """An alert of another name that fired before the run says nothing against the run."""
        if successor is None or successor.state is not FindingState.OPEN or successor.unseen:
            return False
        if not escalation.is_escalation(successor, finding):
            return False
        receipt = self._proposal.receipt
        is_new = receipt is not None and successor.opened_at >= receipt.started_at
        return is_new or successor.name == finding.name
