"""The `dismiss` verb."""

from driftgate_core.commands import naming, params, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.roles import require_operator_for
from driftgate_core.messages.reply import Reply
from driftgate_core.workflows.drift.scan import scan
from driftgate_core.workflows.health import dismissal


@handler(params.FINDING, params.REASON)
async def handle(call: Call) -> Reply:
    ctx, word = call.ctx, call.value("finding")
    name, findings = await naming.open_findings(call, [word])
    require_operator_for(call, name, "dismiss")
    done = await dismissal.dismiss(ctx, call.actor.account, name, findings, call.value("reason"))
    if done.needs_scan:
        await call.waiting(f"Scanning {name}…")
        await scan(ctx, ctx.estate.targets[name], call.actor.account)
    data = {"findings": [views.finding(each, None) for each in done.findings]}
    return Reply(done.message, data, announced=True)
