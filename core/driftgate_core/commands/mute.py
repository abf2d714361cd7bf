"""The verbs that leave a finding alone: mute, snooze and unmute."""

from collections.abc import Sequence

from driftgate_core.commands import naming, views
from driftgate_core.commands.approvals import ask
from driftgate_core.commands.call import Call
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import card, forms
from driftgate_core.messages import suppressions as words
from driftgate_core.messages.message import line
from driftgate_core.messages.reply import Reply
from driftgate_core.model.estate import Role
from driftgate_core.model.finding import Finding
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.suppression import Suppression, Why
from driftgate_core.policy import access
from driftgate_core.workflows.drift.scan import scan
from driftgate_core.workflows.findings import suppressions
from driftgate_core.workflows.health.triage import triage_for
from driftgate_core.workflows.runtime.ledger import Ledger

_LONGEST_SNOOZE_DAYS = 365


def require_operator_for(call: Call, name: str, doing: str) -> None:
    """An alert with no target is shown to several environments, and is muted for all of them."""
    estate = call.ctx.estate
    call.about = (name or None, None)
    for environment in [call.rules_of(name)] if name else map(estate.environment, estate.strays):
        access.require(call.actor, Role.OPERATOR, environment, doing)


async def propose_the_rest(call: Call, closed: Sequence[Proposal]) -> None:
    for old in closed:
        held = {each.hold.address for each in old.asides}
        target = call.ctx.estate.targets.get(old.target)
        if target and not old.plan.order and not held.issuperset(old.plan.addresses):
            await call.waiting(f"Planning the rest of {old.target}…")
            await scan(call.ctx, target, call.actor.account)
            return


async def _hold(call: Call, verb: str, why: Why) -> Reply:
    ctx, word = call.ctx, call.value("finding")
    name, findings = await naming.open_findings(call, [word])
    require_operator_for(call, name, verb)
    if call.request.clicked:
        plan = f" --plan {digest}" if (digest := call.value("plan")) else ""
        return ask(forms.hold(verb, word + plan, findings))
    until = None
    if why is Why.SNOOZED:
        until = ctx.clock.now() + call.span("duration", "For how long?", _LONGEST_SNOOZE_DAYS)
    async with ctx.store.write() as tx:
        ledger, before = Ledger(ctx, tx, call.actor.account), await suppressions.on(tx, name)
        accepted = {address for address, it in before.items() if it.why is Why.ACCEPTED}
        placed = [
            Suppression(
                name, it.address, why, ledger.actor, call.value("reason"), until, None, it.weakens
            )
            for it in findings
            if it.address not in accepted
        ]
        if not placed:
            raise Refusal(Code.WRONG_STATE, "That is held back already, while its patch is open.")
        closed = await suppressions.place(ledger, placed)
        undo = [each.id for each in findings if each.address not in accepted]
        message = words.held(placed, undo, ctx.estate)
        await suppressions.tell(ledger, name, message, next(iter(closed), None))
    await propose_the_rest(call, closed)
    return Reply(message, {"holds": [views.hold(each) for each in placed]}, announced=True)


async def mute(call: Call) -> Reply:
    return await _hold(call, "mute", Why.MUTED)


async def snooze(call: Call) -> Reply:
    return await _hold(call, "snooze", Why.SNOOZED)


async def unmute(call: Call) -> Reply:
    ctx, word = call.ctx, call.value("finding")
    whole = await naming.whole_target(call, word)
    findings: list[Finding] = [] if whole else await naming.findings(call, word)
    name = whole or naming.one_target(findings)
    require_operator_for(call, name, "unmute")
    async with ctx.store.write() as tx:
        addresses = {each.address for each in findings}
        ended = [
            it
            for it in await tx.suppressions.on_targets([name])
            if whole or it.address in addresses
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
    data = {"holds": [views.hold(each) for each in ended]}
    return Reply(words.released(ended, because), data, announced=True, unattended=started)
