"""Taking in events, and turning them into hints."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from driftgate_core.model.hint import CloudEvent, EventOutcome, Hint, ReceivedEvent
from driftgate_core.policy.event_matching import matches
from driftgate_core.workflows.findings import authors
from driftgate_core.workflows.findings.cloud_names import hashed
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger


async def receive(
    ctx: Context, events: Sequence[CloudEvent], *, skipped: int = 0, malformed: int = 0
) -> None:
    """Store the events, with a hint for each resource that a new one may be about.

    `skipped` and `malformed` count the messages that came with them and gave no event.
    """
    if not (events or skipped or malformed):
        return
    now = ctx.clock.now()
    received = [_as_stored(ctx, event, now) for event in events]
    async with ctx.store.write() as tx:
        new = await tx.cloud_events.add_new(received)
        names = await tx.cloud_names.find(
            {name for each in new for name in each.event.names},
            accounts={each.event.account for each in new},
        )
        matched = {each: places for each, places in matches(new, names).items() if places}
        hints = [
            Hint(target, address, now, each.event.edit)
            for each, places in matched.items()
            for target, address in sorted(places)
        ]
        await _add(Ledger(ctx, tx), hints)
        await tx.cloud_events.count(
            {
                EventOutcome.MATCHED: len(matched),
                EventOutcome.UNMATCHED: len(new) - len(matched),
                EventOutcome.DUPLICATE: len(events) - len(new),
                EventOutcome.SKIPPED: skipped,
                EventOutcome.MALFORMED: malformed,
            }
        )


async def add_hints(ctx: Context, hints: Sequence[Hint]) -> None:
    """Store hints from a source that knows its targets' addresses, such as a watch."""
    if hints:
        async with ctx.store.write() as tx:
            await _add(Ledger(ctx, tx), hints)


async def _add(ledger: Ledger, hints: Sequence[Hint]) -> None:
    await ledger.tx.hints.add(hints)
    await authors.attribute_late(ledger, hints)


def _as_stored(ctx: Context, event: CloudEvent, now: datetime) -> ReceivedEvent:
    edit = event.edit
    identity = edit.id or [edit.actor, edit.at, edit.action, event.region, sorted(event.names)]
    key = ctx.sign("cloud event", event.account, identity)[:32]
    safe = replace(event, edit=authors.safe_edit(ctx, edit), names=hashed(ctx, event.names))
    return ReceivedEvent(key, safe, now)
