"""A busy estate's history: one real day's work, copied to as many days and targets as are asked."""

from dataclasses import replace
from datetime import timedelta
from itertools import count

import sqlalchemy as sa

from driftgate_adapters.store import tables
from driftgate_core.commands.chat_service import ChatService
from driftgate_core.model.actor import Actor, Origin
from driftgate_core.model.command import Command
from driftgate_core.model.finding import FindingState
from driftgate_core.model.memo import Memo
from driftgate_core.workflows.drift.events import receive
from tests.support import hinting
from tests.support.alerting import alert, send
from tests.support.world import ANA, PROD, fake_estate

_keys = count()


def estate(targets, top=""):
    """The fake estate, with this many more targets in prod. Alerts go to `network`."""
    more = (
        f'[targets.t{n}]\nkind = "terraform"\npath = "."\nenvironment = "prod"\n'
        for n in range(targets)
    )
    return fake_estate('alerts = { team = "api" }', top=top) + "".join(more)


async def click(world, text, who=ANA):
    """Send a command as chat does, stored first, and return the reply."""
    started, replies = [], []

    async def answer(ticket):
        replies.append(await ticket.carry_out(Actor(who), _ignore))

    intake = ChatService(world.ctx).intake("slack", started.append, _ignore)
    await intake.receive(Command(f"slack:{next(_keys)}", who, Origin(PROD), text), _ignore, answer)
    await started[0]
    return replies[0]


async def _ignore(*_):
    return True


async def propose(world, target="network"):
    """Make new drift, and return the number of its proposal."""
    world.infra[target].live["a"] = f"by hand {next(_keys)}"
    await world.scan(target)
    async with world.ctx.store.read() as reader:
        (outline,) = await reader.proposals.outlines("pending", targets=[target])
    return outline.proposal.id


async def a_days_work(world):
    """A plan is replaced, one declined, one fails and one is verified. An alert comes and goes."""
    await propose(world)
    await click(world, f"decline {await propose(world)}")
    for world.network.fails_at in ("a", None):
        await click(world, f"approve {await propose(world)}")
        await world.work()
    for status in ("firing", "resolved"):
        began = {"startsAt": world.clock.now().isoformat()}
        await send(world, alert(status=status, severity="critical") | began)
    await hinting.send(world, "sg-a", key=str(next(_keys)))
    await world.work()


async def _rows(tx, table):
    rows = await tx.sql.rows(sa.select(table).order_by(*table.primary_key))
    return [row._asdict() for row in rows]


def _moved(row, later, **columns):
    times = {key: value + later for key, value in row.items() if hasattr(value, "tzinfo")}
    return row | times | columns


async def with_history(world, days, targets_a_day):
    """Give an empty world its history. Each day, that many targets have such a day's work."""
    await hinting.indexed(world)
    await a_days_work(world)
    events = await world.events()
    async with world.app.store.write() as tx:
        proposals, messages = await _rows(tx, tables.proposals), await _rows(tx, tables.messages)
        findings = await tx.finding_search.numbered(range(100))
    assert {finding.state for finding in findings} == {FindingState.RESOLVED}
    names, copies = [name for name in world.infra if name.startswith("t")], count(1)
    for day in range(1, days):
        later, new = timedelta(days=day), {"proposals": [], "messages": []}
        new_events, new_findings = [], []
        for _ in range(targets_a_day):
            copy = next(copies)
            target, offset = names[copy % len(names)], copy * len(proposals)
            new["proposals"] += [
                _moved(row, later, id=row["id"] + offset, target=target) for row in proposals
            ]
            for row in messages:
                # These are never sent again, so their keys need only be different.
                key, ref = row["key"] and f"{row['key']} copy {copy}", f"{row['ref']}.{copy}"
                card_of = row["card_of"] and row["card_of"] + offset
                message = _moved(row, later, key=key, ref=ref, thread=ref, card_of=card_of)
                new["messages"].append({key: message[key] for key in message if key != "id"})
            for each in events:
                number = each.proposal and each.proposal + offset
                new_events.append(replace(each, at=each.at + later, target=target, proposal=number))
            for each in findings:
                times = {key: getattr(each, key) + later for key in ("opened_at", "resolved_at")}
                card = each.card and f"{each.card} copy {copy}"
                new_findings.append(replace(each, target=target, card=card, **times))
        async with world.app.store.write() as tx:
            for name, rows in new.items():
                await tx.sql.insert(tables.metadata.tables[name], rows)
            await tx.audit.add(*new_events)
            await tx.findings.add(new_findings)
    world.clock.advance(days=days)
    await _add_what_is_kept_briefly(world, names, targets_a_day)


async def _add_what_is_kept_briefly(world, names, targets_a_day):
    """A week has as many of these as a year: events, hints, answered commands, memos and leases."""
    many, now = range(70 * targets_a_day), world.clock.now()
    await receive(world.ctx, [hinting.event(world, "sg-b", key=f"old {n}") for n in many])
    async with world.app.store.write() as tx:
        await tx.hints.mark_looked([hint.id for hint in await tx.hints.waiting()])
        await tx.sql.insert(
            tables.commands, [{"key": f"old:{n}", "received_at": now} for n in many]
        )
        await tx.sql.insert(tables.leases, [{"name": f"watch:{n}"} for n in range(targets_a_day)])
        for name in names:
            await tx.memos.save(name, {f"r{n}": Memo({"baseline": n}) for n in range(20)})
