"""The `unmute` verb."""

from collections.abc import Sequence
from dataclasses import replace

from driftgate_core.commands import naming, params, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.selection import select
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import card
from driftgate_core.messages import suppressions as suppression_text
from driftgate_core.messages.message import line
from driftgate_core.messages.reply import Reply
from driftgate_core.model.suppression import Suppression
from driftgate_core.model.symptom import ALERT_ADDRESS
from driftgate_core.text import some
from driftgate_core.workflows.drift.scan import scan_all
from driftgate_core.workflows.findings import suppressions
from driftgate_core.workflows.health.triage import triage_for
from driftgate_core.workflows.runtime.ledger import Ledger


async def _suppressed(call: Call, word: str) -> list[Suppression]:
    named: set[tuple[str, str]] | None = None
    if environment := await naming.whole_environment(call, word):
        names = call.scopes_in(environment)
    elif whole := await naming.whole_target(call, word):
        names = [whole]
    else:
        findings = await naming.findings(call, word)
        naming.require_unambiguous(word, findings)
        named = {(each.target, each.address) for each in findings}
        names = list({each.target for each in findings})
    async with call.ctx.store.read() as reader:
        stored = await reader.suppressions.on_targets(names)
    if found := [each for each in stored if named is None or (each.target, each.address) in named]:
        return found
    raise Refusal(
        Code.WRONG_STATE, "That isn't muted, snoozed or held back. “findings” marks what is."
    )


@handler(params.FINDINGS)
async def handle(call: Call) -> Reply:
    ctx, actor = call.ctx, call.actor.account
    selection = await select(call, "unmute", _suppressed)
    because = line(card.people([actor], ctx.estate), " unmuted it")
    ended = suppressions.by_target(selection.items)
    async with ctx.store.write() as tx:
        stored = await suppressions.by_target_and_address(tx, ended)
        if still := [each for each in selection.items if (each.target, each.address) in stored]:
            await suppressions.release(Ledger(ctx, tx, actor), still, "unmuted", because)

    def answer(part: Sequence[Suppression]) -> Reply:
        data = {"holds": [views.suppression(each) for each in part]}
        return Reply(suppression_text.released(part, because), data, announced=True)

    reply = await selection.reply(answer)
    targets = [ctx.estate.targets[name] for name in ended if name in ctx.estate.targets]
    # No scan looks at alerts, and a storm may have hundreds of targets.
    if to_scan := [
        target
        for target in targets
        if not all(ALERT_ADDRESS.fullmatch(each.address) for each in ended[target.name])
    ]:
        await call.waiting(f"Scanning {some([each.name for each in to_scan])}…")
        await scan_all(ctx, to_scan, actor)
    return replace(reply, unattended=await triage_for(ctx, targets))
