"""The database stops growing, and nothing that is still needed goes."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from driftgate_adapters.store import tables
from driftgate_bot.config.load import load
from driftgate_bot.server import metrics
from driftgate_bot.server.periodic import periodic_tasks
from driftgate_bot.server.server_role import ServerRole
from driftgate_bot.upkeep import verify_audit
from driftgate_core.errors import Refusal
from driftgate_core.model.memo import Memo
from driftgate_core.model.proposal import State
from driftgate_core.workflows.runtime import audit, known, old_history, retention
from driftgate_core.workflows.runtime.lease import leased, take_turn, watch_lease
from driftgate_core.workflows.runtime.ledger import Ledger
from tests.support import hinting
from tests.support.alerting import alert, alerting, send
from tests.support.fakes import FakeInfra, words
from tests.support.history import a_days_work, click, estate, propose
from tests.support.world import ANA, OLGA, PROD, fake_estate, team

KEEP = 'history_retention = "30d"'
PREVIEW = '[targets.pr{0}]\nkind = "terraform"\npath = "pr{0}"\nenvironment = "prod"\n'
SCALE = "run scale network workload=deployment/web replicas=3"
RESUMABLE = """
[runbooks.trim]
description = "Trim the logs"
targets = "api"
reversibility = "lossless"
impact = "one"
steps = [{ run = ["true"] }, { run = ["test", "-e", "mended"] }]
verify = [{ run = ["true"] }]
undo = [{ run = ["echo", "undo"] }]
"""


async def sizes(world):
    count = "SELECT count(*) FROM {}".format
    return {name: (await world.sql(count(name)))[0][0] for name in tables.metadata.tables}


async def a_fortnight(world, number, top):
    """A day's work, on a target that takes the last one's place too, and then the upkeep."""
    name = f"pr{number}"
    (world.path.parent / name).mkdir()
    world.reconfigure(estate(0, top) + PREVIEW.format(number))
    world.infra[name] = FakeInfra(name)
    world.use(name, backend=world.infra[name])
    await a_days_work(world)
    await click(world, f"approve {await propose(world, name)}")
    await world.work()
    async with leased(world.ctx, watch_lease(number)), world.ctx.store.write() as tx:
        await tx.memos.save(name, {"a": Memo({"baseline": 1})})
    world.clock.advance(days=14)
    for task in periodic_tasks(world.ctx, load(world.path), ServerRole()):
        if await take_turn(world.ctx, task.lease_name, task.every):
            await task.work()


@pytest.mark.slow
async def test_no_table_keeps_growing(make_world):
    world = await make_world(estate(0, KEEP))
    world.fake_backends()
    await hinting.indexed(world)
    history = []
    for number in range(9):
        await a_fortnight(world, number, KEEP)
        history.append(await sizes(world))
    before, after = history[-3], history[-1]
    assert {name: (before[name], size) for name, size in after.items() if size > before[name]} == {}
    assert (await world.verify_audit()).seq > 2 * after["audit"]

    # Without the key the same work makes it grow, and nothing of the history goes.
    for number in (9, 10):
        await a_fortnight(world, number, "")
    grown = {name for name, size in (await sizes(world)).items() if size > after[name]}
    assert grown >= {"audit", "proposals", "findings", "messages", "known_targets", "memos"}
    assert "leases" not in grown


async def a_year_later(world):
    await world.flush()
    world.clock.advance(days=365)
    await old_history.remove(world.ctx, timedelta(days=30))
    return [proposal.id for proposal in await world.proposals()]


async def fix(world):
    return await world.approve(await propose(world))


async def test_old_runs_go_and_autonomy_keeps_its_record(world):
    async def records():
        async with world.ctx.store.read() as reader:
            return await known.records(reader, world.ctx.estate.targets)

    for world.network.fails_at in (None, None, "a"):
        await fix(world)
    world.network.live["a"] = "1"
    await world.scan()
    (record,) = await records()
    assert (record.verified, record.suspended_by) == (2, 3)
    assert await a_year_later(world) == [3]
    assert await records() == [record]
    assert await world.refused(ANA, "show 1") == "not_found"

    world.network.fails_at = None
    assert (await fix(world)).id == 4
    world.reconfigure(fake_estate().replace("targets.network", "targets.net"))
    await world.ok(ANA, "status")
    (record,) = await records()
    assert (record.target, record.verified, record.suspended_by) == ("net", 3, None)


async def test_a_decline_stays_while_its_drift_does(world):
    await world.drift(a="2")
    await world.ok(ANA, "decline 1 keep the hot fix")
    await world.drift(b="2")
    await world.drift(b="3")
    assert await a_year_later(world) == [1, 3]
    await world.drift(b="4")
    assert [each.number for each in (await world.proposal(4)).declines] == [1]


async def test_a_revert_stays_as_long_as_the_run_that_it_undid(world):
    for command in (SCALE, "revert 1"):
        if (proposal := await world.run(command)).state == "pending":
            await world.approve(proposal.id)
    async with world.ctx.store.write() as tx:
        # As if a third had failed, so that the second is not the latest revert.
        again = await tx.proposals.add(replace(await tx.proposals.get(2), reverts=99))
    assert await a_year_later(world) == [1, 2, again.id]
    assert "already reverted by #2" in str((await world.say(OLGA, "revert 1")).refusal)


async def test_an_open_alert_keeps_its_card_and_an_unsent_message_stays(make_world):
    world = await make_world(network='alerts = { team = "api" }')
    await send(world, alert())
    await world.ok(ANA, "freeze prod 1h release")
    world.clock.advance(days=365)
    await old_history.remove(world.ctx, timedelta(days=30))
    assert len(await world.sql("SELECT id FROM messages WHERE owed")) == 1
    await a_year_later(world)
    card, posted = world.chat.top(PROD)[0], len(world.chat.messages)
    await send(world, alert(status="resolved"))
    assert world.chat.top(PROD)[0] != card and len(world.chat.messages) == posted


async def test_a_held_run_keeps_its_events_and_its_removed_target(world):
    await fix(world)
    await propose(world)
    async with world.ctx.store.write() as tx:
        held = replace(await tx.proposals.get(2), state=State.INTERRUPTED)
        await tx.proposals.save(held, was="pending")
    world.network.live["a"] = "1"
    await world.scan()
    await propose(world, "sandbox")
    world.reconfigure(team() + '[targets.api]\nkind = "service"\nenvironment = "prod"\n')
    await world.ok(ANA, "status")
    events = await world.events(2)
    assert 2 in await a_year_later(world)
    assert await world.events(2) == events and await world.events(1) == []
    assert ("network",) in await world.sql("SELECT name FROM known_targets")


async def test_a_cut_log_is_verified_from_its_cut(make_world):
    world = await make_world(top=KEEP)
    await fix(world)
    old = await world.verify_audit()
    world.clock.advance(days=20)
    await fix(world)
    kept = await world.verify_audit()
    world.clock.advance(days=20)
    await old_history.remove(world.ctx, timedelta(days=30))
    reply = await verify_audit(world.app.config, kept.hash)
    assert reply.data["removed"] == old.seq - 1
    assert reply.data["events"] == len(await world.events())
    world.path.write_text(fake_estate())
    with pytest.raises(Refusal, match="history_retention isn't set"):
        await verify_audit(load(world.path), kept.hash)
    await world.sql(f"DELETE FROM audit WHERE seq = {old.seq + 1}")
    with pytest.raises(Refusal, match=f"event {old.seq + 1} is missing"):
        await world.verify_audit()


async def test_a_cut_that_retention_cannot_have_made_is_refused(make_world):
    world = await make_world(top=KEEP)
    world.clock.time = datetime.now(UTC)
    await fix(world)
    todays = await world.verify_audit()
    await fix(world)
    kept = await world.verify_audit()
    for link, why in ((todays, "too recent"), (kept, "no event has that hash")):
        async with world.ctx.store.write() as tx:
            await tx.audit.remove_through(link.seq)
            await Ledger(world.ctx, tx).audit(audit.TRIMMED, None, through=link.seq, hash=link.hash)
        with pytest.raises(Refusal, match=why):
            await verify_audit(world.app.config, kept.hash)


async def test_no_counter_goes_down(world):
    async def counters():
        families = await metrics.collect(world.ctx, world.app.store)
        return [each.samples for each in families if each.type in ("counter", "histogram")]

    for _ in range(2):
        for world.network.fails_at in ("a", None):
            await fix(world)
        before = await counters()
        assert len(await a_year_later(world)) == 1
        assert await counters() == before
    samples = [sample for family in before for sample in family]
    assert [each.value for each in samples if each.labels.get("outcome") == "failed"] == [2, 0]
    assert [each.value for each in samples if each.labels.get("le") == "+Inf"] == [4]


async def test_a_resumed_run_keeps_its_first_part(make_world, tmp_path):
    world = await alerting(make_world, RESUMABLE)
    assert (await world.run("run trim api")).state == "failed"
    (tmp_path / "mended").touch()
    await world.ok(OLGA, "resume 1")
    assert (await world.approve(2)).state == "verified"
    assert await a_year_later(world) == [1, 2]
    await world.ok(OLGA, "revert 2")


async def test_a_broken_log_is_not_cut(world):
    await fix(world)
    await world.sql("UPDATE audit SET actor = 'someone' WHERE seq = 2")
    events = await world.events()
    with pytest.raises(Refusal, match="event 2 isn't what was written"):
        await a_year_later(world)
    assert (await world.events())[: len(events)] == events


async def test_only_leases_that_nobody_needs_go(world):
    await world.scan()
    async with leased(world.ctx, watch_lease(1)):
        pass
    await take_turn(world.ctx, "over", timedelta(hours=1))
    await take_turn(world.ctx, "still on", timedelta(days=9))
    world.clock.advance(days=2)
    await retention.forget_leases(world.ctx)
    assert sorted(await world.sql("SELECT name FROM leases")) == [("network",), ("still on",)]


def test_less_than_a_month_is_refused(tmp_path):
    (path := tmp_path / "driftgate.toml").write_text(fake_estate(top='history_retention = "29d"'))
    with pytest.raises(Refusal, match=r"history_retention.*at least 30d"):
        load(path)


async def test_answers_say_when_history_has_been_removed(make_world):
    world = await make_world(top=KEEP)
    for value in ("2", "3"):
        await world.drift(a=value)
        await world.approve(int(value) - 1)
        await world.flush()
        world.clock.advance(days=40)
    assert "history_retention" not in str((await world.say(ANA, "show 9")).refusal)
    assert "Incomplete" not in words((await world.ok(ANA, "report 90d")).message)
    await old_history.remove(world.ctx, timedelta(days=30))
    assert "removed after history_retention" in str((await world.say(ANA, "show 1")).refusal)
    report = await world.ok(ANA, "report 90d")
    assert "Incomplete: Records from before 2025-02-26" in words(report.message)
    assert report.data["report"]["pruned_before"].startswith("2025-02-26")
    assert "Incomplete" not in words((await world.ok(ANA, "report 7d")).message)
    for _ in range(4):
        world.clock.advance(days=31)
        await old_history.remove(world.ctx, timedelta(days=30))
    assert not await world.sql("SELECT seq FROM audit WHERE event = 'pruned'")
    assert "Incomplete" in words((await world.ok(ANA, "report 365d")).message)
