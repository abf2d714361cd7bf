"""Servers that share the work: one has chat's token, and another an environment's credentials."""

import asyncio
from dataclasses import replace

import pytest
import sqlalchemy as sa

from driftgate_adapters.background import restart_on_failure
from driftgate_bot.server.server_role import ServerRole, choose
from driftgate_core.errors import BackendError, Code, Refusal
from driftgate_core.model.actor import Actor
from driftgate_core.workflows.drift.scan import request_scan, scan
from driftgate_core.workflows.run.follow import wait_or_run
from driftgate_core.workflows.upkeep import recover
from driftgate_core.workflows.upkeep.reconcile import reconcile
from tests.support.alerting import alert, alerting, send
from tests.support.fakes import FakeSession, words
from tests.support.processes import eventually
from tests.support.world import ANA, BOB, OLGA, STAGING, fake_estate

CHAT_ONLY, PROD_WORKER = ServerRole(True, frozenset()), ServerRole(False, frozenset({"prod"}))


@pytest.fixture
def join(stack):
    async def start(world, roles):
        await stack.enter_async_context(restart_on_failure("listening", world.app.store.listen))
        world.server = await stack.enter_async_context(world.serving(roles))
        world.ctx = world.server.ctx
        return world

    return start


@pytest.fixture
async def chat(make_world, join):
    return await join(await alerting(make_world), CHAT_ONLY)


@pytest.fixture
async def worker(make_world, join, chat):
    world = await alerting(make_world)
    world.ctx = replace(world.ctx, chats={}, clock=chat.clock)
    world.app.store.clock = chat.clock
    return await join(world, PROD_WORKER)


def shown(chat, said):
    return eventually(lambda: said in chat.chat.said())


@pytest.mark.both_tools
@pytest.mark.slow
async def test_chat_commands_are_carried_out_with_the_workers_tools(chat, worker):
    worker.network.live |= {"a": "2", "b": "2"}
    assert (await chat.ok(OLGA, "scan network")).data["targets"][0]["result"] == "drifted"
    assert len((await chat.ok(OLGA, "fix a")).data["proposal"]["changes"]) == 1
    await chat.ok(ANA, "approve 2")
    await shown(chat, "#2 verified")
    await chat.ok(OLGA, "run trim api name=web")
    await shown(chat, "#4 Unverified")
    assert worker.network.live == {"a": "1", "b": "2"}
    assert (chat.path.parent / "trimmed").read_text() == "web\n"
    assert chat.network.applies == [] and await chat.sql("SELECT * FROM questions") == []


async def test_the_workers_errors_reach_the_person(chat, worker):
    worker.network.plan_error = BackendError("the role has expired")
    assert "the role has expired" in str((await chat.say(OLGA, "fix network")).refusal)


@pytest.mark.slow
async def test_a_worker_asks_the_chat_server_whether_an_approver_still_is_one(chat, worker):
    worker.network.live["a"] = "2"
    await chat.ok(OLGA, "scan network")
    member = Actor("slack:UDEE", frozenset({"slack-group:SSRE"}))
    await chat.ok(member, "approve 1")
    await shown(chat, "no longer enough")
    chat.chat.actors[member.account] = member
    await chat.ok(member, "approve 1")
    await shown(chat, "#1 verified")


async def test_a_worker_leaves_other_environments_alone_and_people_are_told(chat, worker):
    worker.infra["sandbox"].live["a"] = "2"
    assert await chat.refused(OLGA, "fix sandbox", channel=STAGING) == "no_worker"
    scanned = await chat.ok(OLGA, "scan", channel=STAGING)
    assert "No worker for staging is running" in scanned.data["targets"][0]["error"]
    assert "scan_failed" not in [each.event for each in await chat.events()]
    status = await chat.ok("cli:ana", "status")
    assert status.data["workers"] == {"prod": 1, "staging": 0}
    assert "staging has no worker" in words(status.message)

    sandbox = replace(chat.ctx.tools["sandbox"], backend=worker.infra["sandbox"])
    terminal = replace(chat.ctx, tools={"sandbox": sandbox})
    await scan(terminal, terminal.estate.targets["sandbox"])
    await chat.ok(ANA, "approve 1", channel=STAGING)
    for each in (chat, worker):
        await each.server.tick()
        await each.server.runs.finished()
    assert (await wait_or_run(terminal, 1, print)).state == "approved"


async def test_an_alert_is_shown_even_with_no_worker(chat):
    await send(chat, alert())
    await shown(chat, "No worker for prod is running")


@pytest.mark.parametrize("gone", ["asker", "worker"])
async def test_neither_end_waits_for_one_that_has_gone(chat, worker, gone, monkeypatch):
    began, stopped = asyncio.Event(), asyncio.Event()

    async def hang(*_):
        began.set()
        try:
            await asyncio.Future()
        finally:
            stopped.set()

    monkeypatch.setattr(FakeSession, "look", hang)
    asking = asyncio.create_task(chat.say(OLGA, "fix network"))
    await began.wait()
    if gone == "asker":
        chat.ctx.halt.set()
        await stopped.wait()
    else:
        await chat.sql("DELETE FROM servers WHERE name IN (SELECT taker FROM questions)")
    said = "told to stop" if gone == "asker" else "The worker for prod went silent"
    assert said in str((await asking).refusal)


@pytest.mark.both_tools
async def test_of_three_servers_one_makes_each_scan_and_each_check(make_world, monkeypatch):
    network = 'every = "30m"\ncheck_every = "1m"\nchecks.up.tcp = "127.0.0.1:1"'
    worlds, looks, checks = [await make_world(network=network) for _ in range(3)], [], []
    plan, clock = FakeSession.look, worlds[0].clock
    monkeypatch.setattr(FakeSession, "look", lambda *args: looks.append(1) or plan(*args))

    async def check():
        checks.append(1)
        return ()

    for each in worlds:
        each.ctx = replace(each.ctx, clock=clock)
        each.use("network", probe=check)
    servers = [each.loops() for each in worlds]
    for minutes, scans, turns in ((0, 1, 1), (0, 1, 1), (1, 1, 2), (29, 2, 3)):
        clock.advance(minutes=minutes)
        await asyncio.gather(*(each.tick() for each in servers))
        await asyncio.gather(*(each.scans.finished() for each in servers))
        # A scan runs the checks too.
        assert (len(looks), len(checks)) == (scans, scans + turns)


async def test_a_round_that_fails_is_logged_and_the_work_goes_on(world, monkeypatch, caplog):
    await world.drift()
    await world.ok(ANA, "approve 1")
    failures, sweep = [asyncio.CancelledError(), KeyError()], recover.sweep

    async def broken(ctx):
        if failures:
            raise failures.pop()
        await sweep(ctx)

    monkeypatch.setattr(recover, "sweep", broken)
    async with world.serving():
        await shown(world, "#1 verified")
    assert "work failed" in caplog.text and "work was cut short" in caplog.text


async def test_a_loop_that_dies_is_started_again(caplog):
    tries, again = [], asyncio.Event()

    async def work():
        tries.append(1)
        if len(tries) == 1:
            raise KeyError
        again.set()

    async with restart_on_failure("the loop", work):
        await again.wait()
    assert "the loop failed" in caplog.text


@pytest.mark.parametrize(
    ("change", "state", "said"),
    [
        (("[targets.network]", "[targets.other]"), "expired", "Its target is now other"),
        (('expires_after = "4h"', "approvals = 3"), "pending", "2 more approvals"),
    ],
)
async def test_a_waiting_card_follows_a_new_configuration(make_world, change, state, said):
    world = await make_world(prod="")
    world.reconfigure(fake_estate().replace('expires_after = "4h"', "approvals = 2"))
    await world.drift()
    await world.ok(BOB, "approve 1")
    world.reconfigure(fake_estate().replace(*change))
    await reconcile(world.ctx)
    await world.work()
    card = world.chat.top()[0]
    assert await world.states() == [state] and said in words(card)
    assert bool(card.buttons) == (state == "pending") and "fix network" not in words(card)


def test_the_flags_are_read_as_people_type_them(world):
    estate = world.ctx.estate
    assert choose(estate, False, True, ["Prod, staging"]).environments == {"prod", "staging"}
    for flags in ((True, True, []), (True, False, ["prod"]), (False, True, ["prd"]), (0, 1, [""])):
        with pytest.raises(Refusal):
            choose(estate, *flags)


async def test_a_server_with_an_older_file_closes_nothing_until_all_agree(world, make_world):
    await world.drift()
    newer = world.loops()
    await newer.announce()
    world.reconfigure(fake_estate().replace("[targets.network]", "[targets.other]"))
    older = world.loops()
    for state in ("pending", "expired"):
        await older.tick()
        await older.scans.finished()
        await older.deliveries.finished()
        assert await world.states() == [state]
        newer.use(world.ctx, ())
        await newer.announce()


async def test_a_reload_while_the_approvers_are_looked_up_starts_nothing(world):
    await world.drift()
    await world.ok(ANA, "approve 1")

    async def identify(account):
        world.ctx.outdated.set()
        return Actor(account)

    world.chat.identify = identify
    assert await world.work() == [False] and await world.states() == ["approved"]


@pytest.mark.parametrize("step", ["question", "running", "applying", "verified"])
@pytest.mark.slow
async def test_a_commit_that_only_seems_to_fail_loses_and_repeats_nothing(
    chat, worker, monkeypatch, step
):
    store, lost = worker.app.store, []
    commit = store._commit

    async def unanswered(tx):
        taken = await tx.sql.value(sa.text("SELECT count(taker) FROM questions"))
        newest = "SELECT event FROM audit WHERE proposal = 1 ORDER BY seq DESC LIMIT 1"
        last = await tx.sql.value(sa.text(newest))
        await commit(tx)
        if not lost and (taken if step == "question" else last == step):
            lost.append(step)
            raise Refusal(Code.STORE, "The connection was closed.")

    monkeypatch.setattr(store, "_commit", unanswered)
    worker.network.live["a"] = "2"
    await chat.ok(OLGA, "scan network")
    await chat.ok(ANA, "approve 1")
    await shown(chat, "#1 verified")
    await worker.server.runs.finished()
    assert lost and len(worker.network.applies) == 1


async def test_a_scan_that_was_asked_for_is_still_wanted_after_it_is_stopped(world):
    await request_scan(world.ctx, ["network"])
    world.ctx.halt.set()
    assert "stopped" in (await world.scan()).error
    assert await world.sql("SELECT name FROM targets WHERE wanted") == [("network",)]
