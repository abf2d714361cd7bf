"""The `pending` verb."""

import asyncio

from driftgate_core.commands import params, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.paging import Page
from driftgate_core.commands.places import WHERE
from driftgate_core.messages import rows
from driftgate_core.messages.reply import Reply
from driftgate_core.model.proposal import State
from driftgate_core.workflows.runtime.ledger import load


@handler(WHERE, params.PAGE)
async def handle(call: Call) -> Reply:
    page, environments = Page.of(call, "pending", call.value("target")), call.environments
    names = [each.name for each in call.chosen_targets("target")]
    async with call.ctx.store.read() as reader:
        outlines = await reader.proposals.outlines(State.PENDING, targets=names)
        listed = page.cut([each for each in outlines if each.proposal.environment in environments])
        whole = {}
        for each in listed[: page.size] if page.wants_json else ():
            number = each.proposal.id
            whole[number] = each.proposal if each.is_whole else await load(reader, number)
    return await asyncio.to_thread(
        page.reply,
        "proposals",
        listed,
        lambda each: rows.outline(each, call.ctx.estate),
        lambda each: views.proposal(whole[each.proposal.id]),
        "Nothing is waiting for approval.",
    )
