"""The `why` verb."""

import asyncio

from driftgate_core.commands import naming
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param, Shape, Subject
from driftgate_core.commands.why import live, stored, subject
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import rows
from driftgate_core.messages.message import Message, text
from driftgate_core.messages.reply import Reply
from driftgate_core.model.diagnosis import Inquiry
from driftgate_core.model.finding import Finding
from driftgate_core.model.target import Target
from driftgate_core.policy.inquiries import inquiry_for
from driftgate_core.policy.schedule import scan_delay
from driftgate_core.text import clip, suggestion
from driftgate_core.workflows.runtime import presence


@handler(
    Param(
        "target",
        "A target, or a finding as F4. In a card's thread it can be left out.",
        subject=Subject.TARGET,
    ),
    Param(
        "object", "Such as deployment/web, or a pod. By default, what is unhealthy.", Shape.WORDS
    ),
    Param(
        "namespace", "Only in this one of the target's namespaces.", option=True, placeholder="NAME"
    ),
)
async def handle(call: Call) -> Reply:
    asked = await subject.read(call)
    if isinstance(asked, subject.OnTarget):
        return await _on_target(call, asked.target, asked.inquiry)
    return await _on_findings(call, subject.by_urgency(asked))


async def _on_findings(call: Call, findings: list[Finding]) -> Reply:
    finding = findings[0]
    target, inquiry = call.targets.get(finding.target), inquiry_for(finding)
    if not (target and inquiry and call.ctx.diagnoser_of(target.name)) or finding.resolved_at:
        return await stored.answer(call, findings)
    try:
        return await live.answer(call, target, inquiry, finding)
    except Refusal as refusal:
        return await stored.answer(call, findings, rows.first_line(str(refusal), 400))


async def _on_target(call: Call, target: Target, inquiry: Inquiry) -> Reply:
    async with call.ctx.store.read() as reader:
        everything = await reader.findings.open([target.name])
        statuses = await reader.statuses.all()
        scanning_since = await presence.scanning_since(call.ctx, reader)
    named = naming.called(inquiry.name, everything) if inquiry.name else everything
    if call.ctx.diagnoser_of(target.name):
        try:
            return await live.answer(call, target, inquiry)
        except Refusal as refusal:
            if not named or refusal.code in (Code.AMBIGUOUS, Code.FORBIDDEN):
                raise
            # A ConfigMap, a node or an alert is no workload, but its finding has a story.
            if refusal.code is Code.NOT_FOUND:
                return await _on_findings(call, subject.by_urgency(named))
            not_seen = rows.first_line(str(refusal), 400)
            return await stored.answer(call, subject.by_urgency(named), not_seen)
    if named:
        return await stored.answer(call, subject.by_urgency(named))
    if inquiry.name:
        hint = await asyncio.to_thread(suggestion, inquiry.name, [each.name for each in everything])
        raise Refusal(
            Code.NOT_FOUND,
            f"{target.name} has no open finding about “{clip(inquiry.name, 80)}”."
            f"{hint or f' “findings {target.name}” lists them.'}",
        )
    status, now = call.status_of(target.name, statuses, 0), call.ctx.clock.now()
    row = rows.target(target, status, 0, scan_delay(target, status, now, scanning_since), now)
    message = Message(f"No open finding on {target.where}", (text(row),))
    return Reply(message, {"target": target.name, "diagnosis": None, "story": None})
