"""Drawing the cards that show symptoms, alerts and failed checks without a proposal.

A card is drawn in the transaction that changes it, unless it shows a storm. That one is only marked
as stale there, and is drawn later, once for many changes and outside any write transaction.
"""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from driftgate_core.messages import health
from driftgate_core.messages.message import Message
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.finding import Finding
from driftgate_core.model.severity import is_critical
from driftgate_core.model.symptom import Kind
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.runtime.batches import BATCH
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger

# Stale cards are drawn when they haven't changed for this many seconds, or after this many waits.
_QUIET_SECONDS, _MOST_WAITS = 1, 10


async def redraw(ledger: Ledger, card: str, was_on_it: Finding | None = None) -> None:
    """Draw a card, or mark it as stale. If it has become empty, it names `was_on_it`."""
    findings = ledger.tx.findings
    shown = await findings.count_on_card(card)
    if shown > BATCH:
        await findings.mark_stale(card)
        return
    await findings.unmark_stale(card)
    if shown:
        target, draw = await _load(ledger.ctx, ledger.tx, card)
        await _post(ledger, target, card, draw())
    elif was_on_it:
        await _post(ledger, was_on_it.target, card, health.moved(was_on_it))


async def draw_stale(ctx: Context) -> None:
    async with ctx.store.read() as reader:
        stale = await reader.findings.stale_cards()
    for card, mark in stale.items():
        async with ctx.store.read() as reader:
            target, draw = await _load(ctx, reader, card)
        message = await asyncio.to_thread(draw)
        async with ctx.store.write() as tx:
            latest = (await tx.findings.stale_cards()).get(card)
            # With no mark, it has been drawn from newer findings meanwhile.
            if latest:
                await _post(Ledger(ctx, tx), target, card, message)
            if latest == mark:
                await tx.findings.unmark_stale(card)


async def draw_stale_when_quiet(ctx: Context) -> None:
    before = None
    for _ in range(_MOST_WAITS):
        async with ctx.store.read() as reader:
            marks = await reader.findings.stale_cards()
        if not marks or marks == before:
            break
        before = marks
        await ctx.clock.sleep(_QUIET_SECONDS)
    await draw_stale(ctx)


async def _shown(reader: Reader, card: str) -> Sequence[Finding]:
    newest = await reader.findings.newest_on_card(card)
    # A button names a card's critical alerts by a hash of all of them. They don't flap on one card.
    if any(is_critical(finding.symptom) for finding in newest):
        return await reader.findings.on_card(card)
    return newest


async def _load(
    ctx: Context, reader: Reader, card: str
) -> tuple[str, Callable[[], Message | None]]:
    """Return the card's first target, and a function that draws the card if it shows anything."""
    if not (findings := await _shown(reader, card)):
        return "", lambda: None
    names = {each.target for each in findings}
    drifted = await reader.findings.open(names, kinds=[Kind.DRIFT])
    suppressed = await reader.suppressions.on_targets(names)
    return findings[0].target, partial(
        health.notice,
        findings,
        ctx.estate,
        {(each.target, each.address) for each in drifted},
        {(each.target, each.address): each for each in suppressed},
    )


async def _post(ledger: Ledger, target: str, card: str, message: Message | None) -> None:
    if message:
        await ledger.post(await ledger.channels_for(target), Outgoing(message, card))
