"""Who is dealing with a proposal or a finding, and their notes on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import card
from driftgate_core.messages import incidents as incident_text
from driftgate_core.messages.message import Message
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.actor import is_sink
from driftgate_core.model.audit import Event
from driftgate_core.model.finding import SUPPRESSED, Finding, FindingState
from driftgate_core.model.incident import Incident
from driftgate_core.model.note import Note
from driftgate_core.model.proposal import NEXT, Proposal, State
from driftgate_core.ports.store import Reader
from driftgate_core.steps import in_steps
from driftgate_core.workflows.findings import health_findings
from driftgate_core.workflows.runtime import proposal_incidents
from driftgate_core.workflows.runtime.ledger import Ledger, load

MOST_NOTES = 50


@dataclass(frozen=True)
class Item:
    """What a command names: a proposal, some findings, or else some targets' incidents."""

    # As it is typed, such as #6 or F4.
    word: str
    target: str
    proposal: int | None = None
    findings: tuple[int, ...] = ()
    # Where it names a target or an environment.
    targets: tuple[str, ...] = ()


async def _findings(reader: Reader, numbers: Sequence[int]) -> list[Finding]:
    return [finding for number in numbers if (finding := await reader.findings.get(number))]


async def _with_related(reader: Reader, item: Item) -> tuple[list[Proposal], list[Finding]]:
    """Return a proposal with the findings on its card, or findings with their proposals."""
    if item.proposal:
        proposal = await load(reader, item.proposal)
        subjects, found = proposal.subjects, await reader.findings.open([item.target])
        return [proposal], [finding for finding in found if finding.address in subjects]
    if not item.findings:
        return await _on_targets(reader, item.targets)
    findings = await _findings(reader, item.findings)
    addresses = {(finding.target, finding.address) for finding in findings}
    live = await reader.proposals.in_state(*NEXT, targets={finding.target for finding in findings})
    proposals = [
        proposal
        for proposal in live
        if any((proposal.target, address) in addresses for address in proposal.subjects)
    ]
    return proposals, [finding for finding in findings if finding.state is FindingState.OPEN]


async def _on_targets(
    reader: Reader, targets: Sequence[str]
) -> tuple[list[Proposal], list[Finding]]:
    """Return the proposals and the open findings that these targets' incidents are about."""
    found = [each for each in await reader.incidents.all() if each.target in targets]
    numbers = dict.fromkeys(incident.proposal for incident in found if incident.proposal)
    findings = await _findings(reader, [number for each in found for number in each.findings])
    return (
        [await load(reader, number) for number in numbers],
        [finding for finding in findings if finding.state is FindingState.OPEN],
    )


async def _incidents_of(
    reader: Reader, item: Item, proposals: Sequence[Proposal], findings: Sequence[Finding]
) -> list[Incident]:
    numbers, finding_numbers = {each.id for each in proposals}, {each.id for each in findings}
    return [
        incident
        for incident in await reader.incidents.all()
        if incident.target in item.targets
        or incident.proposal in numbers
        or not finding_numbers.isdisjoint(incident.findings)
    ]


async def give(ledger: Ledger, item: Item, owner: str) -> list[Incident]:
    """Put an owner on the item, and return the incidents that escalate, or did until now.

    Only taking it oneself stops the escalation: somebody who was assigned it may be asleep.
    """
    tx, estate = ledger.tx, ledger.ctx.estate
    is_taken = estate.identity(owner) == estate.identity(ledger.actor)
    proposals, findings = await _with_related(tx, item)
    open_incidents = await _incidents_of(tx, item, proposals, findings)
    if not (proposals or findings or open_incidents):
        raise Refusal(
            Code.NOT_FOUND,
            f"{item.word} has no incident. “handover” lists what is open, with its numbers.",
        )
    event, unanswered = "taken" if is_taken else "assigned", list[Incident]()
    owned = [replace(finding, owner=owner) async for finding in in_steps(findings)]
    await health_findings.save(ledger, owned)
    for proposal in proposals:
        await ledger.amend(replace(await load(tx, proposal.id), owner=owner), event, owner=owner)
    if not proposals:
        await ledger.audit(event, item.target or None, owner=owner, note=item.word)
    for incident in open_incidents:
        if is_taken:
            given = replace(incident, unanswered_since=None)
        elif incident.owner:
            given = await proposal_incidents.passed_on(ledger, incident)
        else:
            given = incident
        await tx.incidents.save(replace(given, owner=owner))
        if incident.unanswered_since or given.unanswered_since:
            unanswered.append(incident)
        channels = (await ledger.rules_for(incident.environment)).chat_channels
        as_taken = partial(incident_text.as_taken, by=card.people([owner], estate))
        for key in incident.notices if is_taken else ():
            await tx.outbox.revise(channels, key, as_taken, ledger.now)
    return unanswered


async def add_note(ledger: Ledger, item: Item, text: str) -> None:
    tx, note = ledger.tx, Note(ledger.actor, ledger.now, text)
    proposal = await load(tx, item.proposal) if item.proposal else None
    findings = await _findings(tx, item.findings)
    if any(len(each.notes) >= MOST_NOTES for each in ([proposal] if proposal else findings)):
        raise Refusal(
            Code.WRONG_STATE, f"{item.word} has {MOST_NOTES} notes, the most. Write in its thread."
        )
    if proposal is None:
        noted = [replace(finding, notes=(*finding.notes, note)) for finding in findings]
        await tx.findings.save(noted)
        await health_findings.redraw_for(ledger, noted)
        await ledger.audit("noted", item.target or None, note=f"{item.word}: {text}")
        return
    proposal = replace(proposal, notes=(*proposal.notes, note))
    if proposal.state is State.NOOP:
        # A later proposal may have taken its card over, so that isn't drawn again.
        await tx.proposals.save(proposal, was=proposal.state)
        await tx.audit.add(
            Event(ledger.now, ledger.actor, "noted", item.target, proposal.id, {"note": text})
        )
    else:
        await ledger.amend(proposal, "noted", note=text)


async def tell(ledger: Ledger, item: Item, message: Message, *, broadcast: bool = False) -> None:
    """Post in the thread of the item's card, or in the channel if it has none."""
    proposals, findings = await _with_related(ledger.tx, item)
    cards = [f"card:{proposal.card}" for proposal in proposals]
    cards += [
        finding.card
        for finding in findings
        if finding.card and finding.card not in (SUPPRESSED, health_findings.ON_A_PROPOSAL)
    ]
    outgoing = Outgoing(message, parent=next(iter(cards), None), broadcast=broadcast)
    channels = [each for each in await ledger.channels_for(item.target) if not is_sink(each)]
    await ledger.post(channels, outgoing)
