"""The `unmute` verb."""

from driftgate_core.commands import naming, params, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.roles import require_operator_for
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import card
from driftgate_core.messages import suppressions as suppression_text
from driftgate_core.messages.message import line
from driftgate_core.messages.reply import Reply
from driftgate_core.model.finding import Finding
from driftgate_core.workflows.drift.scan import scan
from driftgate_core.workflows.findings import suppressions
from driftgate_core.workflows.health.triage import triage_for
from driftgate_core.workflows.runtime.ledger import Ledger


@handler(params.FINDING)
async def handle(call: Call) -> Reply:
    ctx, word = call.ctx, call.value("finding")
    whole = await naming.whole_target(call, word)
    findings: list[Finding] = [] if whole else await naming.findings(call, word)
    name = whole or naming.one_target(findings)
    require_operator_for(call, name, "unmute")
    async with ctx.store.write() as tx:
        addresses = {each.address for each in findings}
        ended = [
            suppression
            for suppression in await tx.suppressions.on_targets([name])
            if whole or suppression.address in addresses
        ]
        if not ended:
            raise Refusal(
                Code.WRONG_STATE,
                "That isn't muted, snoozed or held back. “findings” marks what is.",
            )
        because = line(card.people([call.actor.account], ctx.estate), " unmuted it")
        await suppressions.release(Ledger(ctx, tx, call.actor.account), ended, "unmuted", because)
    started: tuple[int, ...] = ()
    if target := ctx.estate.targets.get(name):
        await call.waiting(f"Scanning {name}…")
        await scan(ctx, target, call.actor.account)
        started = await triage_for(ctx, [target])
    data = {"holds": [views.suppression(each) for each in ended]}
    return Reply(
        suppression_text.released(ended, because), data, announced=True, unattended=started
    )
