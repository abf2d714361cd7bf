"""Removing old audit events, cards, proposals and targets, but nothing that is still needed."""

from collections import Counter
from collections.abc import Collection
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from driftgate_core.model.audit import Link
from driftgate_core.model.proposal import NEXT, Proposal
from driftgate_core.model.symptom import Kind
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.runtime import audit, declined, retention
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger

_EVENTS_AT_ONCE, _PROPOSALS_AT_ONCE = 2000, 200
# A finding that closed lately may flap, and come back to its card and its proposal.
_LATELY = timedelta(days=7)


@dataclass
class _InUse:
    """What open proposals, findings and incidents refer to."""

    proposals: set[int] = field(default_factory=set)
    # The keys of messages, some of which have none.
    messages: set[str | None] = field(default_factory=set)


async def _open_proposals(reader: Reader, targets: Collection[str]) -> list[Proposal]:
    outlines = await reader.proposals.outlines(*NEXT, targets=targets)
    return [*(each.proposal for each in outlines), *await reader.proposals.locking(targets)]


async def _all_open_proposals(ctx: Context, reader: Reader) -> list[Proposal]:
    known = await reader.configuration.targets()
    return await _open_proposals(reader, {*known, *ctx.estate.targets})


async def _in_use(ctx: Context, reader: Reader) -> _InUse:
    used, numbers = _InUse(), set[int | None]()
    for each in await _all_open_proposals(ctx, reader):
        numbers |= {each.id, each.card}
        used.messages |= {each.under, f"wave:{each.wave}", *(q.message for q in each.questions)}
    for incident in await reader.incidents.all():
        numbers.add(incident.proposal)
        used.messages |= {incident.card, *incident.notices}
    lately = ctx.clock.now() - _LATELY
    async for finding in reader.finding_search.open_or_since(None, lately, list(Kind)):
        numbers.add(finding.proposal)
        used.messages |= {finding.card, finding.notice}
    for number in filter(None, numbers):
        # A finding is followed from its first proposal to the one that has replaced it.
        for proposal in await _chain(reader, number, "replaced_by"):
            used.proposals.add(proposal.id)
            used.messages.add(f"card:{proposal.card}")
            used.messages |= {f"{part}:{proposal.id}" for part in ("plan", "progress", "result")}
    return used


async def _chain(reader: Reader, number: int | None, link: str) -> list[Proposal]:
    found = []
    while number and (proposal := await reader.proposals.get(number)):
        found.append(proposal)
        number = getattr(proposal, link)
    return found


async def _removable(
    reader: Reader, target: str, old: list[int], used: _InUse, now: datetime
) -> list[int]:
    """Return those of a target's old proposals that nothing needs."""
    needed: set[int | None] = {*used.proposals}
    needed |= {each.proposal.id async for each in declined.in_force(reader, [target], now)}
    for record in await reader.proposals.track_records([target]):
        needed |= {record.latest, record.suspended_by}
    for each in await _open_proposals(reader, [target]):
        for number in (each.id, each.reverts):
            needed |= {part.id for part in await _chain(reader, number, "resumes")}
    removable = set(old) - needed
    # A resumed runbook's parts are one run, and a revert needs them all.
    links = sorted((await reader.proposals.resumes_on(target)).items())
    for pair in (*reversed(links), *links):
        if not removable.issuperset(pair) and all([await reader.proposals.get(n) for n in pair]):
            removable -= set(pair)
    # While a run is kept, so is what has undone it, or it could be reverted twice.
    for revert, run in sorted((await reader.proposals.reverts_on(target)).items()):
        if run not in removable and await reader.proposals.get(run):
            removable.discard(revert)
    return sorted(removable)


async def _remove_messages(ctx: Context, before: datetime, used: _InUse) -> int:
    gone = after = 0
    while not ctx.halt.is_set():
        async with ctx.store.read() as reader:
            if not (old := await reader.retention.old_messages(before, after)):
                break
        after = max(old)
        if numbers := [number for number, key in old.items() if key not in used.messages]:
            async with ctx.store.write() as tx:
                gone += await tx.retention.remove_messages(numbers, before)
    return gone


async def _remove_proposals(ctx: Context, before: datetime, used: _InUse) -> int:
    while not ctx.halt.is_set():
        async with ctx.store.write() as tx:
            if not await tx.proposals.count_runs(before):
                break
    async with ctx.store.read() as reader:
        by_target = await reader.retention.old_proposals(before)
    gone = 0
    for target, old in by_target.items():
        async with ctx.store.read() as reader:
            old = await _removable(reader, target, old, used, ctx.clock.now())
        for start in range(0, len(old), _PROPOSALS_AT_ONCE):
            if ctx.halt.is_set():
                return gone
            async with ctx.store.write() as tx:
                # Somebody may have asked to revert or resume one of them since.
                batch = old[start : start + _PROPOSALS_AT_ONCE]
                gone += await tx.retention.remove_proposals(
                    await _removable(tx, target, batch, used, ctx.clock.now())
                )
    return gone


async def _last_old_link(ctx: Context, reader: Reader, before: datetime) -> Link | None:
    """Return where the next cut goes. A broken chain is refused, so that it stays as evidence.

    One old event is kept. Its time shows that nothing more recent was removed.
    """
    open_work = [each.id for each in await _all_open_proposals(ctx, reader)]
    first_needed = await reader.audit.first_about(open_work)
    start, old = await audit.start(reader), list[Link]()
    async with aclosing(audit.checked(reader, start)) as entries:
        async for entry in entries:
            if entry.event.at >= before or entry.link.seq == first_needed:
                break
            old.append(entry.link)
            if len(old) > _EVENTS_AT_ONCE:
                break
    return old[-2] if len(old) > 1 else None


async def _trim_audit_log(ctx: Context, before: datetime) -> None:
    while not ctx.halt.is_set():
        async with ctx.store.read() as reader:
            if not (last := await _last_old_link(ctx, reader, before)):
                return
        async with ctx.store.write() as tx:
            # Another server may have got further.
            if last.seq > (await audit.start(tx)).seq:
                await tx.audit.remove_through(last.seq)
                await Ledger(ctx, tx).audit(audit.TRIMMED, None, through=last.seq, hash=last.hash)


async def _remove_names(ctx: Context) -> int:
    async with ctx.store.read() as reader:
        names = await reader.retention.unused_names()
    for name in names:
        while not ctx.halt.is_set():
            async with ctx.store.write() as tx:
                if not await tx.retention.remove_name(name):
                    break
    return len(names)


async def remove(ctx: Context, keep: timedelta) -> None:
    before = ctx.clock.now() - keep
    await retention.prune(ctx, keep)
    await _trim_audit_log(ctx, before)
    async with ctx.store.read() as reader:
        used = await _in_use(ctx, reader)
    gone = +Counter(
        messages=await _remove_messages(ctx, before, used),
        proposals=await _remove_proposals(ctx, before, used),
        targets=await _remove_names(ctx),
    )
    if gone:
        async with ctx.store.write() as tx:
            await Ledger(ctx, tx).audit("pruned", None, before=before.isoformat(), **gone)
