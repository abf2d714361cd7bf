"""Leaving findings alone for a while, and taking them up again."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import groupby

from driftgate_core.errors import BackendError
from driftgate_core.messages import suppressions as words
from driftgate_core.messages.message import Line, Message, line, link
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.finding import HELD
from driftgate_core.model.proposal import WAITING, Proposal, State
from driftgate_core.model.suppression import SuppressedChange, Suppression
from driftgate_core.model.target import Target
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import MOST_AUDITED, Ledger

log = logging.getLogger(__name__)


async def on(reader: Reader, target: str) -> dict[str, Suppression]:
    return {hold.address: hold for hold in await reader.suppressions.on_targets([target])}


async def across(reader: Reader, targets: Collection[str]) -> dict[tuple[str, str], Suppression]:
    """By target and address."""
    return {
        (hold.target, hold.address): hold for hold in await reader.suppressions.on_targets(targets)
    }


async def tell(ledger: Ledger, target: str, message: Message, beside: Proposal | None) -> None:
    """In the proposal's thread where there is one, and otherwise in the channel."""
    if beside:
        await ledger.reply(beside, message)
    else:
        await ledger.post(await ledger.channels_for(target), Outgoing(message))


def _is_about(proposal: Proposal, addresses: set[str]) -> bool:
    if proposal.plan.order is None:
        return not addresses.isdisjoint(proposal.plan.addresses)
    offered = proposal.cured and not proposal.requester and not proposal.resumes
    return bool(offered) and all(each.address in addresses for each in proposal.cured)


async def waiting_on(reader: Reader, target: str, addresses: set[str]) -> list[Proposal]:
    waiting = await reader.proposals.in_state(*WAITING, targets=[target])
    return [each for each in waiting if _is_about(each, addresses)]


async def place(ledger: Ledger, holds: Sequence[Suppression]) -> list[Proposal]:
    """All on one target. Returns the proposals that it closed, which can no longer be approved."""
    first, addresses = holds[0], {each.address for each in holds}
    await ledger.tx.suppressions.save(holds)
    await ledger.audit(
        first.why,
        first.target or None,
        addresses=sorted(addresses)[:MOST_AUDITED],
        reason=first.reason,
        until=first.until and first.until.isoformat(),
        url=first.sent and first.sent.url,
    )
    # So that what is closed below is offered again when the hold ends.
    shown = [it for it in await ledger.tx.findings.open([first.target]) if it.proposal]
    offered = (it for it in shown if it.address in addresses)
    await ledger.tx.findings.save([replace(each, card=HELD, proposal=None) for each in offered])
    closed = []
    for old in await waiting_on(ledger.tx, first.target, addresses):
        rest = not old.plan.order and not addresses.issuperset(old.plan.addresses)
        note = "Nothing was applied." + " The rest of its plan is proposed afresh." * rest
        marked = replace(
            old, held=True, asides=tuple(SuppressedChange(each, False) for each in holds)
        )
        closed.append(await ledger.move(marked, State.NOOP, note))
    return closed


async def release(ledger: Ledger, holds: Sequence[Suppression], event: str, because: Line) -> None:
    """All on one target. What is still wrong there is shown again."""
    tx, target, addresses = ledger.tx, holds[0].target, {each.address for each in holds}
    await tx.suppressions.remove(holds)
    await ledger.audit(event, target or None, addresses=sorted(addresses)[:MOST_AUDITED])
    if still := [it for it in await tx.findings.open([target]) if it.address in addresses]:
        await tx.findings.save([replace(each, card=None) for each in still if each.card == HELD])
        await tell(ledger, target, words.released(holds, because), None)


async def wake_snoozed(ledger: Ledger) -> None:
    tx = ledger.tx
    for name, holds in groupby(await tx.suppressions.expired(ledger.now), lambda it: it.target):
        await release(ledger, list(holds), "snooze_ended", line("its snooze has ended"))
        if name in ledger.ctx.estate.targets:
            await tx.statuses.save(replace(await tx.statuses.get(name), wanted=True))


async def follow_up(ctx: Context, target: Target) -> None:
    """Before the code is fetched, so that a patch that is seen to be merged is in it."""
    async with ctx.store.read() as reader:
        tickets = {
            hold.sent for hold in await reader.suppressions.on_targets([target.name]) if hold.sent
        }
    for sent in tickets:
        try:
            if await ctx.tools[target.name].editor.is_open(sent.ticket):
                continue
        except BackendError as error:
            log.warning("%s on %s is taken to be open still: %s", sent.label, target.name, error)
            continue
        async with ctx.store.write() as tx:
            if ended := [
                hold
                for hold in await tx.suppressions.on_targets([target.name])
                if hold.sent == sent
            ]:
                because = line(link(sent.label, sent.url), " is merged or closed")
                await release(Ledger(ctx, tx), ended, "acceptance_ended", because)
