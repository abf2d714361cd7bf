"""The `show` verb."""

import asyncio
from dataclasses import replace

from driftgate_core.commands import naming, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param, Subject
from driftgate_core.commands.replies import finding_row
from driftgate_core.messages import alert_links, authors, card, health, ownership, plan_text
from driftgate_core.messages.message import Message, strong, text, verbatim
from driftgate_core.messages.reply import Reply
from driftgate_core.model.finding import Remedy
from driftgate_core.model.symptom import Symptom
from driftgate_core.text import as_id
from driftgate_core.workflows.findings import suppressions


@handler(Param("id", "A proposal's number, or a finding's, as in F3.", subject=Subject.ACTIVE))
async def handle(call: Call) -> Reply:
    word = call.value("id")
    if as_id(word) is None and as_id(word, "f") is not None:
        return await _show_finding(call, word)
    proposal = await call.proposal()
    # A large plan takes long to write out.
    message = await asyncio.to_thread(card.card, proposal, call.ctx.estate, in_full=True)
    if receipt := proposal.receipt:
        parts = {"Output": receipt.output, "Advice": receipt.advice}
        record = [(text(strong(name)), verbatim(part)) for name, part in parts.items() if part]
        message = replace(message, blocks=sum(record, message.blocks))
    return Reply(message, {"proposal": await asyncio.to_thread(views.proposal, proposal)})


async def _show_finding(call: Call, word: str) -> Reply:
    (finding,) = await naming.findings(call, word)
    async with call.ctx.store.read() as reader:
        suppression = (await suppressions.on_target(reader, finding.target)).get(finding.address)
    links = []
    if isinstance(subject := finding.subject, Symptom):
        detail = "\n".join([subject.summary, *health.details(subject)])
        links = list(alert_links.on_card([subject], call.ctx.estate, in_full=True))
    else:
        detail = plan_text.detail(subject, past=finding.remedy is Remedy.NOTHING_TO_APPLY)
    message = Message(
        title=f"Finding F{finding.id} ({finding.state})",
        blocks=(
            text(finding_row(call, replace(finding, changed_by=()), suppression)),
            *authors.of_finding(finding),
            verbatim(detail),
            *links,
            *ownership.on_card([finding], call.ctx.estate, in_full=True),
        ),
    )
    return Reply(message, {"finding": views.finding(finding, suppression)})
