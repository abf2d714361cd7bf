"""Keeping a finding out of fixes, for `mute`, `snooze` and `accept`."""

from collections.abc import Sequence

from driftgate_core.commands import naming, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.replies import ask
from driftgate_core.commands.roles import require_operator_for
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import forms
from driftgate_core.messages import suppressions as suppression_text
from driftgate_core.messages.reply import Reply
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.suppression import Suppression, Why
from driftgate_core.workflows.drift.scan import scan
from driftgate_core.workflows.findings import suppressions
from driftgate_core.workflows.runtime.ledger import Ledger

_LONGEST_SNOOZE_DAYS = 365


async def propose_the_rest(call: Call, closed: Sequence[Proposal]) -> None:
    for old in closed:
        suppressed = {each.suppression.address for each in old.suppressed}
        target = call.ctx.estate.targets.get(old.target)
        if target and not old.plan.order and not suppressed.issuperset(old.plan.addresses):
            await call.waiting(f"Planning the rest of {old.target}…")
            await scan(call.ctx, target, call.actor.account)
            return


async def suppress(call: Call, verb: str, why: Why) -> Reply:
    ctx, word = call.ctx, call.value("finding")
    name, findings = await naming.open_findings(call, [word])
    require_operator_for(call, name, verb)
    if call.request.clicked:
        plan = f" --plan {digest}" if (digest := call.value("plan")) else ""
        return ask(forms.suppress(verb, word + plan, findings))
    until = None
    if why is Why.SNOOZED:
        until = ctx.clock.now() + call.span("duration", "For how long?", _LONGEST_SNOOZE_DAYS)
    async with ctx.store.write() as tx:
        ledger, before = Ledger(ctx, tx, call.actor.account), await suppressions.on_target(tx, name)
        accepted = {
            address for address, suppression in before.items() if suppression.why is Why.ACCEPTED
        }
        added = [
            Suppression(
                name,
                finding.address,
                why,
                ledger.actor,
                call.value("reason"),
                until,
                None,
                finding.weakens,
            )
            for finding in findings
            if finding.address not in accepted
        ]
        if not added:
            raise Refusal(Code.WRONG_STATE, "That is held back already, while its patch is open.")
        closed = await suppressions.add(ledger, added)
        undo = [each.id for each in findings if each.address not in accepted]
        message = suppression_text.added(added, undo, ctx.estate)
        await suppressions.notify(ledger, name, message, next(iter(closed), None))
    await propose_the_rest(call, closed)
    return Reply(message, {"holds": [views.suppression(each) for each in added]}, announced=True)
