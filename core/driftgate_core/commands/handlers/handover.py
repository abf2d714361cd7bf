"""The `handover` verb."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta

from driftgate_core.commands import sharing, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param, Subject
from driftgate_core.messages import handover
from driftgate_core.messages.handover import Shift
from driftgate_core.messages.reply import Reply
from driftgate_core.model.proposal import NEXT, Outline, Proposal, State
from driftgate_core.model.symptom import Kind
from driftgate_core.ports.store import Reader
from driftgate_core.steps import in_steps
from driftgate_core.workflows.findings import suppressions
from driftgate_core.workflows.findings.health_findings import KINDS, most_urgent_first
from driftgate_core.workflows.notify import escalate
from driftgate_core.workflows.proposals import freeze
from driftgate_core.workflows.runtime.ledger import load

# How far back declines are listed, and how far ahead what will expire.
_LOOK_BACK, _LOOK_AHEAD = timedelta(hours=24), timedelta(hours=12)


@handler(
    Param("environment", "Only this one.", placeholder="ENV", subject=Subject.ENVIRONMENT),
    sharing.SHARE,
)
async def handle(call: Call) -> Reply:
    word = call.value("environment")
    names = [call.environment(word).name] if word else list(call.environments)
    async with call.ctx.store.read() as reader:
        shift = await _read(call, reader, names)
    # Both take long with large plans, or many findings.
    in_full = call.request.page_size is None
    message = await asyncio.to_thread(handover.message, shift, call.ctx.estate, in_full=in_full)
    data = await asyncio.to_thread(_json, shift) if call.request.wants_json else {}
    command = f"handover {names[0]}" if word else "handover"
    return await sharing.offer_or_share(call, command, Reply(message, data))


async def _read(call: Call, reader: Reader, environments: Sequence[str]) -> Shift:
    ctx, now = call.ctx, call.ctx.clock.now()
    has_unrouted = not set(environments).isdisjoint(ctx.estate.unrouted_alerts_to)
    scopes = [
        name
        for name in call.scopes
        if len(environments) == len(call.environments)
        or (call.rules_of(name).name in environments if name else has_unrouted)
    ]
    outlines = await reader.proposals.outlines(*NEXT, targets=scopes)
    live = [each for each in outlines if call.shows(each.proposal)]
    attended = await reader.finding_search.attended(scopes)
    # A whole plan is needed for the JSON, and to tell whether it covers drift that has an owner.
    owned = {finding.target for finding in attended if not finding.notes}
    for at, each in enumerate(live):
        if not each.is_whole and (call.request.wants_json or each.proposal.target in owned):
            live[at] = Outline(await load(reader, each.proposal.id), {}, is_whole=True)
    suppressed = await suppressions.by_target_and_address(reader, scopes)
    incidents = [
        each
        for each in await escalate.visible(reader, ctx.estate, environments)
        if each.target in scopes
    ]
    listed = {number for incident in incidents for number in incident.findings}
    on_cards: dict[str, set[str]] = {}
    async for proposal in in_steps(each.proposal for each in live):
        on_cards.setdefault(proposal.target, set()).update(proposal.subjects)
    candidates = {
        finding.id: finding
        for finding in (
            *attended,
            *await reader.findings.open(scopes, kinds=KINDS),
        )
    }
    findings = [
        finding
        for _, finding in sorted(candidates.items())
        if finding.owner
        or finding.notes
        or (finding.kind is not Kind.DRIFT and finding.id not in listed)
        if (finding.target, finding.address) not in suppressed
        if finding.notes or finding.address not in on_cards.get(finding.target, ())
    ]
    freezes = {name: await freeze.current(ctx, reader, name) for name in environments}
    for state in (await reader.freezes.all()).values():
        freezes |= {name: each for name, each in state.carried.items() if name in scopes}
    return Shift(
        environments=tuple(environments),
        now=now,
        incidents=[incident for incident in incidents if not incident.damaged],
        damaged=[
            (incident, await load(reader, incident.proposal))
            for incident in incidents
            if incident.damaged and incident.proposal
        ],
        held=[
            run
            for run in await reader.proposals.locking(scopes)
            if run.state.final and run.target in scopes
        ],
        waiting=[each for each in live if each.proposal.state is State.PENDING],
        running=[each for each in live if each.proposal.state is not State.PENDING],
        findings=sorted(
            findings,
            key=lambda finding: (not (finding.owner or finding.notes), most_urgent_first(finding)),
        ),
        frozen={name: each for name, each in freezes.items() if each},
        muted=list(suppressed.values()),
        declined=await _declined(call, reader, scopes),
        expiring_before=now + _LOOK_AHEAD,
    )


async def _declined(call: Call, reader: Reader, scopes: Sequence[str]) -> list[Proposal]:
    """Return the recent declines, and older ones that still keep a fix from being offered."""
    since = call.ctx.clock.now() - _LOOK_BACK
    events = await reader.audit.events_since(State.DECLINED, scopes, since)
    found = {
        event.proposal: await load(reader, event.proposal) for event in events if event.proposal
    }
    statuses = await reader.statuses.all()
    standing = [name for name in scopes if name in statuses and statuses[name].declined]
    found |= {each.id: each for each in await reader.proposals.latest(standing, State.DECLINED)}
    return [found[number] for number in sorted(found, reverse=True) if call.shows(found[number])]


def _json(shift: Shift) -> views.Json:
    return {
        "environments": shift.environments,
        "incidents": [views.incident(each) for each in shift.incidents],
        "damaged": [views.incident(incident) for incident, _ in shift.damaged],
        "held": [views.proposal(each) for each in shift.held],
        "waiting": [views.proposal(each.proposal) for each in shift.waiting],
        "running": [views.proposal(each.proposal) for each in shift.running],
        "findings": [views.finding(each, None) for each in shift.findings],
        "frozen": {name: views.freeze(each) for name, each in shift.frozen.items()},
        "muted": [views.suppression(each) for each in shift.muted],
        "declined": [views.proposal(each) for each in shift.declined],
        "expiring": [each.id for each in shift.expiring],
    }
