"""The `targets` verb."""

from driftgate_core.commands import params, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.paging import Page
from driftgate_core.messages import rows
from driftgate_core.messages.reply import Reply


@handler(params.PAGE)
async def handle(call: Call) -> Reply:
    page, now = Page.of(call, "targets"), call.ctx.clock.now()
    async with call.ctx.store.read() as reader:
        statuses, counts = await reader.statuses.all(), await reader.findings.count_open()
    items = [
        (target, call.status_of(name, statuses, counts.get(name, 0)), counts.get(name, 0))
        for name, target in sorted(call.targets.items())
    ]
    return page.reply(
        "targets",
        page.cut(items),
        lambda item: rows.target(*item, now),
        lambda item: views.target(*item),
        "No target is configured here.",
    )
