"""Taking each incident's escalation steps, and ending those whose findings are gone."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime

from driftgate_core.messages import incidents as incident_text
from driftgate_core.model.actor import chat_platform_of, is_sink, platform_of
from driftgate_core.model.estate import Environment, Estate
from driftgate_core.model.finding import FindingState
from driftgate_core.model.incident import Incident
from driftgate_core.model.symptom import Kind
from driftgate_core.policy import urgency
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.runtime import incidents
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.recorder import Recorder


async def _why_ended(reader: Reader, incident: Incident) -> str:
    if not (numbers := incident.findings):
        return "Its target was removed from the configuration."
    findings = await reader.findings.numbered(numbers)
    if any(finding.state is FindingState.OPEN for finding in findings):
        return "It is still open, but muted, snoozed or being accepted into the code."
    if any(finding.dismissed_by for finding in findings):
        return "It was dismissed. No recovery was seen."
    is_seen = all(finding.recovered or finding.kind is Kind.DRIFT for finding in findings)
    return "It has cleared." if is_seen else "It was closed. No recovery was seen."


async def _over(reader: Reader, stored: Sequence[Incident]) -> set[str]:
    """Return the keys of the incidents that are over."""
    if not stored:
        return set()
    live = await reader.findings.unsuppressed_among(
        {number for incident in stored for number in incident.findings}
    )
    removed = await reader.configuration.targets(only_removed=True)

    def is_over(incident: Incident) -> bool:
        if incident.findings:
            return live.isdisjoint(incident.findings)
        return incident.target in removed

    return {incident.key for incident in stored if is_over(incident)}


async def visible(reader: Reader, estate: Estate, environments: Collection[str]) -> list[Incident]:
    """Return these environments' incidents, without any that is over but not yet ended."""
    stored = await reader.incidents.all()
    over = await _over(reader, stored)
    return [
        incident
        for incident in stored
        if incident.key not in over and _rules(estate, incident).name in environments
    ]


def _next_steps(ctx: Context, stored: Sequence[Incident]) -> list[datetime]:
    times = (
        urgency.next_escalation(incident, _rules(ctx.estate, incident).escalate)
        for incident in stored
    )
    return [time for time in times if time]


def _rules(estate: Estate, incident: Incident) -> Environment:
    """Return the rules that apply now, since its target or environment may have been renamed."""
    target = estate.targets.get(incident.target)
    return estate.environment(target.environment if target else incident.environment)


async def follow(ctx: Context) -> list[datetime]:
    """Do what is due, and return when the next steps are."""
    async with ctx.store.read() as reader:
        stored = await reader.incidents.all()
        over = await _over(reader, stored)
    later = _next_steps(ctx, stored)
    if not over and all(time > ctx.clock.now() for time in later):
        return later
    async with ctx.store.write() as tx:
        recorder, stored = Recorder(ctx, tx), await tx.incidents.all()
        over = await _over(tx, stored)
        for incident in stored:
            if incident.key in over:
                await incidents.end(recorder, incident, await _why_ended(tx, incident))
            else:
                await _escalate(recorder, incident)
        return _next_steps(ctx, await tx.incidents.all())


async def _escalate(recorder: Recorder, incident: Incident) -> None:
    rules, since = _rules(recorder.ctx.estate, incident), incident.unanswered_since
    steps = urgency.due_steps(incident, rules.escalate, recorder.now)
    if not (steps and since):
        return
    to = list(dict.fromkeys(name for step in steps for name in step.to))
    await recorder.audit("escalated", incident.target or None, note=incident.summary, to=to)
    ping = [name for name in to if not is_sink(name)]
    platforms = set(map(chat_platform_of, ping))
    chats = [channel for channel in rules.chat_channels if platform_of(channel) in platforms]
    proposal = await recorder.tx.proposals.get(incident.proposal) if incident.proposal else None
    details = incident_text.escalated(incident, steps[-1].after, proposal, recorder.ctx.estate)
    incident = replace(
        incident, environment=rules.name, steps_taken=incident.steps_taken + len(steps)
    )
    await incidents.notify(recorder, incident, details, [*chats, *filter(is_sink, to)], ping)
