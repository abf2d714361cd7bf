"""The `targets` verb."""

from datetime import timedelta

from driftgate_core.commands import params, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.paging import Page
from driftgate_core.commands.places import WHERE
from driftgate_core.messages import rows
from driftgate_core.messages.reply import Reply
from driftgate_core.model.target import Target, TargetStatus
from driftgate_core.policy.schedule import scan_delay
from driftgate_core.workflows.runtime import presence


@handler(WHERE, params.PAGE)
async def handle(call: Call) -> Reply:
    page, now = Page.of(call, "targets", call.value("target")), call.ctx.clock.now()
    chosen = {each.name: each for each in call.chosen_targets("target")}
    async with call.ctx.store.read() as reader:
        statuses, counts = await reader.statuses.all(), await reader.findings.count_open()
        scanning_since = await presence.scanning_since(call.ctx, reader)

    def item_for(name: str) -> tuple[Target, TargetStatus, int, timedelta]:
        target, findings = chosen[name], counts.get(name, 0)
        status = call.status_of(name, statuses, findings)
        return target, status, findings, scan_delay(target, status, now, scanning_since)

    return page.reply(
        "targets",
        page.cut(sorted(chosen)),
        lambda name: rows.target(*item_for(name), now),
        lambda name: views.target(*item_for(name)),
        "No target is configured here.",
    )
