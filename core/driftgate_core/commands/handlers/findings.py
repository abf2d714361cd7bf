"""The `findings` verb."""

from driftgate_core.commands import params, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.paging import Page
from driftgate_core.commands.places import WHERE
from driftgate_core.commands.replies import finding_row
from driftgate_core.messages.reply import Reply
from driftgate_core.workflows.findings import suppressions


@handler(WHERE, params.PAGE)
async def handle(call: Call) -> Reply:
    names = await call.chosen_scopes(call.value("target"))
    page = Page.of(call, "findings", call.value("target"))
    async with call.ctx.store.read() as reader:
        items = await reader.findings.open(names, page.offset, page.limit)
        suppressed = await suppressions.by_target_and_address(reader, names)
    return page.reply(
        "findings",
        [(each, suppressed.get((each.target, each.address))) for each in items],
        lambda pair: finding_row(call, *pair),
        lambda pair: views.finding(*pair),
        "No open finding.",
    )
