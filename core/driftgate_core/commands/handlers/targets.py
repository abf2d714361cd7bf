"""The `targets` verb."""

from driftgate_core.commands import params, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.paging import Page
from driftgate_core.commands.places import WHERE
from driftgate_core.messages import rows
from driftgate_core.messages.reply import Reply


@handler(WHERE, params.PAGE)
async def handle(call: Call) -> Reply:
    page, now = Page.of(call, "targets", call.value("target")), call.ctx.clock.now()
    chosen = {each.name: each for each in call.chosen_targets("target")}
    async with call.ctx.store.read() as reader:
        statuses, counts = await reader.statuses.all(), await reader.findings.count_open()
    items = [
        (target, call.status_of(name, statuses, counts.get(name, 0)), counts.get(name, 0))
        for name, target in sorted(chosen.items())
    ]
    return page.reply(
        "targets",
        page.cut(items),
        lambda item: rows.target(*item, now),
        lambda item: views.target(*item, now),
        "No target is configured here.",
    )
