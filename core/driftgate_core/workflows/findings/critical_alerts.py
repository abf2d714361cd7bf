"""Critical alerts, which never go on a shared card, and open incidents."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from driftgate_core.messages import health
from driftgate_core.messages import incidents as incident_text
from driftgate_core.messages.message import Message
from driftgate_core.model.finding import SUPPRESSED, Finding
from driftgate_core.model.incident import Incident, Trigger
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.severity import is_critical
from driftgate_core.model.symptom import Kind
from driftgate_core.workflows.runtime import incidents
from driftgate_core.workflows.runtime.ledger import Ledger, load

# An alert that fires on more targets than this at once gets one card for all of them.
_MOST_CARDS_EACH = 3
# More of the same alert go on its card for this long, unless somebody has answered it.
_SAME_BURST = timedelta(minutes=1)


async def cards_for(ledger: Ledger, findings: Sequence[Finding]) -> dict[int, str]:
    """Return the card for each critical alert among the findings, by its number."""
    by_name = defaultdict(list)
    for finding in findings:
        if is_critical(finding.symptom):
            by_name[finding.name].append(finding)
    stored = await ledger.tx.incidents.all() if by_name else []
    cards = {}
    for name, alerts in by_name.items():
        where = _environment_of(ledger, alerts[0].target)
        burst = {
            incident.target: incident.card
            for incident in stored
            if _is_in_burst(ledger, incident, name)
            and _environment_of(ledger, incident.target) == where
        }
        many = len({*burst, *(alert.target for alert in alerts)}) > _MOST_CARDS_EACH
        for alert in alerts:
            own = f"critical:{alert.id}:{ledger.now.timestamp()}"
            shared = next(reversed(burst.values()), own) if many else own
            cards[alert.id] = burst.setdefault(alert.target, shared)
    return cards


def _environment_of(ledger: Ledger, target: str) -> str:
    found = ledger.ctx.estate.targets.get(target)
    return found.environment if found else ""


def _is_in_burst(ledger: Ledger, incident: Incident, name: str) -> bool:
    is_new = ledger.now - incident.opened_at < _SAME_BURST
    unanswered = incident.unanswered_since is not None and incident.proposal is None
    return incident.hazards == (name,) and is_new and unanswered and _has_a_card(incident)


def _has_a_card(incident: Incident) -> bool:
    """One that was opened while a preview ran has only the message that it posted itself."""
    return bool(incident.card) and incident.card not in incident.notices


def _with_proposal(ledger: Ledger, incident: Incident, proposal: Proposal | None) -> Incident:
    if not proposal or proposal.state.final:
        return incident
    # A fix that is on its way escalates only if it goes wrong.
    on_its_way = proposal.state is not State.PENDING and proposal.is_due(ledger.now)
    since = None if on_its_way else incident.unanswered_since
    return replace(
        incident, proposal=proposal.id, card=f"card:{proposal.card}", unanswered_since=since
    )


async def _link_proposals(
    ledger: Ledger, stored: Sequence[Incident], alerts: Sequence[Finding]
) -> None:
    """Tie the incidents that were opened while a preview ran to the proposals that it gave."""
    proposals = {alert.id: alert.proposal for alert in alerts if alert.proposal}
    for incident in stored:
        numbers = [proposals[each] for each in incident.findings if each in proposals]
        if numbers and incident.trigger is Trigger.FINDINGS and not _has_a_card(incident):
            proposal = await load(ledger.tx, numbers[0])
            await ledger.tx.incidents.save(_with_proposal(ledger, incident, proposal))


async def page_again(ledger: Ledger, target: str, released: Sequence[Finding]) -> None:
    """Page for a target's critical alerts whose mute or snooze has ended.

    One that has no card is paged for when it is given one.
    """
    if target and target not in ledger.ctx.estate.targets:
        return
    alerts = [each for each in released if each.kind is Kind.ALERT]
    shown = [alert for alert in alerts if alert.card not in (None, SUPPRESSED)]
    await page(ledger, _environment_of(ledger, target), shown)


async def page(ledger: Ledger, environment: str, findings: Sequence[Finding]) -> None:
    """Open an incident for each card that has gained critical alerts.

    Alerts that have no card yet get a message of their own.
    An empty environment is for alerts with no target.
    """
    critical = [finding for finding in findings if is_critical(finding.symptom)]
    if not critical:
        return
    tx, stored = ledger.tx, await ledger.tx.incidents.all()
    await _link_proposals(ledger, stored, critical)
    # An alert that has only moved to another card has woken somebody already.
    paged = {number for incident in stored for number in incident.findings}
    groups = defaultdict(list)
    for finding in critical:
        if finding.id not in paged:
            groups[finding.proposal, finding.card, finding.name].append(finding)
    for (number, card, name), alerts in groups.items():
        numbers = tuple(alert.id for alert in alerts)
        proposal = await load(tx, number) if number else None
        card = f"card:{proposal.card}" if proposal else card or ""
        if joined := [
            each for each in stored if each.card == card and _is_in_burst(ledger, each, name)
        ]:
            for incident in joined:
                await tx.incidents.save(replace(incident, findings=(*incident.findings, *numbers)))
            continue
        details = Message(blocks=tuple(health.on_card([alert.symptom for alert in alerts])))
        for where in [environment] if environment else ledger.ctx.estate.unrouted_alerts_to:
            summary = incident_text.of_alerts(alerts, where)
            incident = incidents.new(
                ledger, Trigger.FINDINGS, where, alerts[0].target, summary, card
            )
            incident = replace(incident, findings=numbers, hazards=(name,))
            incident = _with_proposal(ledger, incident, proposal)
            await incidents.announce(ledger, incident, details, on_card=True)
