"""Keeping a finding out of fixes, for `mute`, `snooze` and `accept`."""

import asyncio
from collections.abc import Sequence

from driftgate_core import card_lists, finding_lists
from driftgate_core.commands import naming, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.replies import ask
from driftgate_core.commands.selection import select
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import forms
from driftgate_core.messages import suppressions as suppression_text
from driftgate_core.messages.reply import Reply
from driftgate_core.model.finding import Finding
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.suppression import Suppression, Why
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.drift.scan import scan
from driftgate_core.workflows.findings import health_findings, suppressions
from driftgate_core.workflows.runtime.ledger import Ledger

_LONGEST_SNOOZE_DAYS = 365


async def propose_the_rest(call: Call, closed: Sequence[Proposal]) -> None:
    scanned = set()
    for old in closed:
        suppressed = {each.suppression.address for each in old.suppressed}
        target = call.ctx.estate.targets.get(old.target)
        has_more = not old.plan.order and not suppressed.issuperset(old.plan.addresses)
        if target and has_more and target.name not in scanned:
            scanned.add(target.name)
            await call.waiting(f"Planning the rest of {old.target}…")
            await scan(call.ctx, target, call.actor.account)


async def _not_accepted(call: Call, word: str) -> list[Finding]:
    """Return the open findings that the word names, without those that wait for a patch."""
    named = await naming.open_anywhere(call, word)
    async with call.ctx.store.read() as reader:
        return await _without_accepted(reader, named)


async def _without_accepted(reader: Reader, named: Sequence[Finding]) -> list[Finding]:
    before = await suppressions.by_target_and_address(reader, {each.target for each in named})
    accepted = {key for key, suppression in before.items() if suppression.why is Why.ACCEPTED}
    if rest := [each for each in named if (each.target, each.address) not in accepted]:
        return rest
    raise Refusal(Code.WRONG_STATE, "That is held back already, while its patch is open.")


def _to_unmute(call: Call, findings: Sequence[Finding]) -> str | None:
    card_list = card_lists.read(call.value("finding"))
    return str(card_list) if card_list else finding_lists.write(each.id for each in findings)


async def suppress(call: Call, verb: str, why: Why) -> Reply:
    ctx, until = call.ctx, None
    selection = await select(call, verb, _not_accepted)
    if call.request.clicked:
        plan = f" --plan {digest}" if (digest := call.value("plan")) else ""
        return ask(forms.suppress(verb, call.value("finding") + plan, selection.items))
    if why is Why.SNOOZED:
        until = ctx.clock.now() + call.span("duration", "For how long?", _LONGEST_SNOOZE_DAYS)
    actor, reason = call.actor.account, call.value("reason")

    def suppression_of(finding: Finding) -> Suppression:
        target, address = finding.target, finding.address
        return Suppression(target, address, why, actor, reason, until, despite=finding.weakens)

    def answer(findings: Sequence[Finding]) -> Reply:
        added = [suppression_of(finding) for finding in findings]
        message = suppression_text.added(added, _to_unmute(call, findings), ctx.estate)
        return Reply(
            message, {"holds": [views.suppression(each) for each in added]}, announced=True
        )

    closed: list[Proposal] = []
    if selection.items:
        async with ctx.store.write() as tx:
            # A patch may have been made since they were selected.
            findings = await _without_accepted(tx, selection.items)
            ledger = Ledger(ctx, tx, actor)
            for group in await suppressions.by_channels(ledger, map(suppression_of, findings)):
                targets = suppressions.by_target(group)
                ended = [
                    old for each in targets.values() for old in await suppressions.add(ledger, each)
                ]
                theirs = [each for each in findings if each.target in targets]
                message = (await asyncio.to_thread(answer, theirs)).message
                thread = ended[0] if ended and len(targets) == 1 else None
                await suppressions.notify(ledger, group[0].target, message, thread)
                closed += ended
            await health_findings.redraw_for(ledger, findings)
    reply = await selection.reply(answer)
    await propose_the_rest(call, closed)
    return reply
