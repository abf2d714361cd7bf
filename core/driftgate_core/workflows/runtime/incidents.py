"""Opening and ending incidents, and telling chat and the sinks."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from driftgate_core.messages import incidents as incident_text
from driftgate_core.messages.message import Message
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.actor import is_sink
from driftgate_core.model.incident import Incident, Trigger
from driftgate_core.workflows.runtime.recorder import Recorder


def new(
    recorder: Recorder, trigger: Trigger, environment: str, target: str, summary: str, card: str
) -> Incident:
    key, now = f"driftgate-{uuid.uuid4().hex}", recorder.now
    return Incident(key, trigger, environment, target, summary, card, now, unanswered_since=now)


async def announce(
    recorder: Recorder, incident: Incident, details: Message, *, on_card: bool = False
) -> None:
    """Store an incident, and give each channel one new top-level message that pings.

    With `on_card`, the card is that message wherever it hasn't been sent yet.
    """
    rules, outbox = await recorder.rules_for(incident.environment), recorder.tx.outbox
    await recorder.audit("incident_opened", incident.target or None, note=incident.summary)

    def with_ping(card: Message) -> Message:
        return replace(card, ping=rules.ping, push=incident.summary)

    def for_sink(_card: Message) -> Message:
        return incident_text.for_sink(incident, details.blocks)

    remaining = []
    for channel in rules.channels:
        change = for_sink if is_sink(channel) else with_ping
        if not (on_card and await outbox.make_urgent(channel, incident.card, change)):
            remaining.append(channel)
    sinks = tuple(dict.fromkeys([*incident.sinks, *filter(is_sink, rules.channels)]))
    await notify(recorder, replace(incident, sinks=sinks), details, remaining, rules.ping)


async def notify(
    recorder: Recorder,
    incident: Incident,
    details: Message,
    channels: Sequence[str],
    ping: Sequence[str],
) -> None:
    """Post a new message about an incident, and store the incident with a record of that."""
    if chats := [channel for channel in channels if not is_sink(channel)]:
        key = f"{incident.key}:{len(incident.notices)}"
        notice = incident_text.notice(incident, details, ping)
        await recorder.post(chats, Outgoing(notice, key, urgent=True))
        incident = replace(incident, notices=(*incident.notices, key), card=incident.card or key)
    if sinks := list(filter(is_sink, channels)):
        message = incident_text.for_sink(incident, details.blocks)
        await recorder.post(sinks, Outgoing(message, urgent=True, about=incident.card))
        incident = replace(incident, sinks=tuple(dict.fromkeys([*incident.sinks, *sinks])))
    await recorder.tx.incidents.save(incident)


async def pause(recorder: Recorder, incident: Incident) -> None:
    """Stop the escalation, since somebody is dealing with it."""
    if incident.unanswered_since:
        await recorder.tx.incidents.save(replace(incident, unanswered_since=None))


def escalating(recorder: Recorder, incident: Incident) -> Incident:
    """Return the incident with its escalation running. A paused one starts from the first step."""
    if incident.unanswered_since:
        return incident
    return replace(incident, unanswered_since=recorder.now, steps_taken=0)


async def end(recorder: Recorder, incident: Incident, why: str) -> None:
    tx, rules = recorder.tx, await recorder.rules_for(incident.environment)
    await tx.incidents.remove(incident)
    await recorder.audit(
        "incident_ended", incident.target or None, note=f"{incident.summary}. {why}"
    )
    ended = partial(incident_text.as_ended, why=why)
    for key in incident.notices:
        await tx.outbox.revise(rules.chat_channels, key, ended, recorder.now)
    message = incident_text.ended_for_sink(incident, why)
    await recorder.post(incident.sinks, Outgoing(message, about=incident.card))
