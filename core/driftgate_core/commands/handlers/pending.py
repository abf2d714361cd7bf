"""The `pending` verb."""

from driftgate_core.commands import params, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.paging import Page
from driftgate_core.commands.places import WHERE
from driftgate_core.messages import rows
from driftgate_core.messages.reply import Reply
from driftgate_core.model.proposal import State


@handler(WHERE, params.PAGE)
async def handle(call: Call) -> Reply:
    page, environments = Page.of(call, "pending", call.value("target")), call.environments
    names = [each.name for each in call.chosen_targets("target")]
    async with call.ctx.store.read() as reader:
        items = await reader.proposals.in_state(State.PENDING, targets=names)
    return page.reply(
        "proposals",
        page.cut([each for each in items if each.environment in environments]),
        lambda each: rows.proposal(each, call.ctx.estate),
        views.proposal,
        "Nothing is waiting for approval.",
    )
