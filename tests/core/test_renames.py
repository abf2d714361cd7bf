"""What is stored follows a target or an environment through an edit, or stays in view."""

import shutil
from dataclasses import replace

import pytest

from driftgate_bot.config.load import load
from driftgate_core.digest import Digester
from driftgate_core.model.memo import Memo
from driftgate_core.model.proposal import Receipt, State
from driftgate_core.workflows.approval import timetable
from driftgate_core.workflows.run.follow import wait_or_run
from driftgate_core.workflows.runtime import presence
from driftgate_core.workflows.upkeep import recover
from driftgate_core.workflows.upkeep.reconcile import reconcile
from tests.support.alerting import SERVICE, TRIM, alert, alerting, send
from tests.support.fakes import FakeInfra, words
from tests.support.repository import Repository
from tests.support.world import ANA, OLGA, PROD, STAGING, fake_estate, team

RENAME = ("[targets.network]", "[targets.core]")
REPOINT = ('kind = "kubernetes"', 'kind = "kubernetes"\ncontext = "other"')
MOVE = ('environment = "prod"', 'environment = "staging"')
REMOVE = ('[targets.network]\nkind = "kubernetes"\nenvironment = "prod"\npath = "."', "")
RENAME_PROD = (("environments.prod", "environments.live"), ('= "prod"', '= "live"'))
DROP_PROD = ("[environments.prod]\nchannels = ['slack:CPROD']\nexpires_after = \"4h\"", "")
UNATTENDED = 'bound.recoverable = "service"\nautonomy = { targets = "network", after_verified = 0 }'


def edited(text, *changes):
    for old, new in changes:
        assert old in text, old
        text = text.replace(old, new)
    return text


def edit(world, *changes, text=None, network="core"):
    """The fake network goes by its new name, and its digests change as real ones do."""
    world.reconfigure(edited(text or world.path.read_text(), *changes))
    for name, target in world.ctx.estate.targets.items():
        if name == network or (name == "network" and network not in world.ctx.estate.targets):
            world.network = renamed(world.network, name, target.environment)
            world.use(name, backend=world.network)


def renamed(infra, name, environment):
    same = FakeInfra(name)
    vars(same).update(vars(infra), digest=Digester(b"key", name, environment))
    return same


async def crash(world):
    """Leave #1 interrupted on the fake network."""
    await world.drift()
    async with world.ctx.store.write() as tx:
        started = {"state": State.RUNNING, "worker": "dead", "receipt": Receipt(world.clock.now())}
        await tx.proposals.save(replace(await tx.proposals.get(1), **started), was=State.PENDING)
    await recover.sweep(world.ctx)


async def status(world, channel=PROD):
    return (await world.ok(ANA, "status", channel=channel)).data


async def listed(world, channel=PROD, who=ANA):
    found = (await world.ok(who, "findings", channel=channel)).data["findings"]
    return [(each["id"], each["target"], each["state"]) for each in found]


async def events(world, start):
    return [(it.event, it.target) for it in await world.events() if it.event.startswith(start)]


async def test_a_renamed_target_keeps_its_findings_mutes_memos_and_history(world):
    await world.drift(a="2", b="2")
    await world.ok(OLGA, "mute a planned")
    async with world.ctx.store.write() as tx:
        await tx.memos.save("network", {"a": Memo({"seen": 1})})
    before = (await status(world))["targets"][0]
    edit(world, RENAME)

    assert await listed(world) == [(1, "core", "muted"), (2, "core", "open")]
    after = await status(world)
    assert after["targets"] == [{**before, "name": "core"}] and after["removed"] == []
    assert await world.sql("SELECT target FROM memos WHERE address = 'a'") == [("core",)]
    history = (await world.ok(ANA, "history core")).data["events"]
    assert {"muted", "target_renamed"} <= {each["event"] for each in history}
    assert "now called core" in str((await world.say(OLGA, "unmute network")).refusal)
    await world.scan("core")
    assert [it.address for it in (await world.proposals())[-1].plan.changes] == ["b"]
    assert world.chat.said().count("network is now called core") == 1
    assert "core" not in world.chat.said(STAGING)
    await world.verify_audit()


@pytest.mark.parametrize("changes", [[RENAME], [MOVE], RENAME_PROD])
async def test_an_approval_under_the_old_name_never_runs_and_the_fix_is_offered_again(
    world, changes
):
    await world.drift()
    await world.ok(ANA, "approve 1")
    edit(world, *changes)
    assert await world.work() == [] and world.network.applies == []
    server = world.loops()
    await server.tick()
    for jobs in (server.scans, server.deliveries):
        await jobs.finished()
    assert await world.states() == ["expired", "pending"] and not (await world.proposal(2)).votes
    assert "needs a new review" in world.chat.said()


async def test_what_was_declined_stays_declined_until_it_changes(make_world):
    world = await make_world()
    await world.drift()
    await world.ok(ANA, "decline 1")
    edit(world, RENAME)
    await world.ok(OLGA, "scan core")
    assert await world.states() == ["declined"]
    world.network.live["a"] = "3"
    await world.ok(OLGA, "scan core")
    assert await world.states() == ["declined", "pending"]


async def test_drift_that_came_back_after_a_fix_is_still_not_offered(world):
    world.network.stubborn.add("a")
    await world.drift()
    await world.approve()
    edit(world, RENAME)
    await world.ok(OLGA, "scan core")
    assert await world.states() == ["unverified"]
    assert [each.remedy for each in await world.findings()] == ["recurs"]


@pytest.mark.parametrize("changes", [[], [REPOINT]], ids=["renamed", "renamed and changed"])
async def test_a_suspension_of_autonomy_is_not_lost(make_world, changes):
    world = await make_world(prod=UNATTENDED)
    world.network.fails_at = "a"
    await world.drift()
    await world.work()
    world.network.fails_at = None
    edit(world, RENAME, ('targets = "network"', 'targets = "core"'), *changes)
    await world.ok(OLGA, "scan core")
    assert "suspended since #1" in (await world.proposal(2)).brake
    assert (await world.ok(ANA, "autonomy")).data["autonomy"][0]["standing"] == "suspended"
    await world.approve(2)
    assert (await world.ok(ANA, "autonomy")).data["autonomy"][0]["standing"] == "granted"


@pytest.mark.parametrize(
    ("changes", "channel", "held"),
    [
        ([RENAME], PROD, ["core"]),
        ([RENAME, *RENAME_PROD], PROD, ["core"]),
        ([RENAME, MOVE], STAGING, ["core"]),
        ([RENAME, REPOINT], PROD, ["network", "core"]),
    ],
)
async def test_the_hold_after_a_crash_stays_in_force(world, changes, channel, held):
    await crash(world)
    edit(world, *changes)
    assert (await status(world, channel))["held"] == held
    await world.ok(OLGA, "scan core", channel=channel)
    assert await world.refused(ANA, "approve 2", channel=channel) == "target_held"
    await world.ok(ANA, "show 1", channel=channel)
    await world.flush()
    assert "core is held since #1" in world.chat.said(channel)
    await world.ok(ANA, "unlock core", channel=channel)
    await world.ok(ANA, "approve 2", channel=channel)
    assert await world.work() == [True]


async def test_a_hold_passes_through_one_uncertain_rename_after_another(world):
    await crash(world)
    for changes, held in (
        ([RENAME, REPOINT], "core"),
        ([("targets.core", "targets.edge"), ('"other"', '"third"')], "edge"),
        ([("targets.edge", "targets.last")], "last"),
    ):
        edit(world, *changes, network=held)
        assert held in (await status(world))["held"]
    await world.scan("last")
    assert await world.refused(ANA, "approve 2") == "target_held"


async def test_a_removed_targets_hold_is_released_only_by_its_own_approvers(make_world):
    world = await make_world(prod='roles.approvers = ["bob"]')
    await crash(world)
    edit(world, RENAME, REPOINT, MOVE)
    assert await world.refused(ANA, "unlock core", channel=STAGING) == "forbidden"
    await world.ok("cli:bob", "unlock core")


async def test_nothing_starts_under_the_new_name_while_a_run_has_the_old_one(world):
    await world.drift()
    await world.ok(ANA, "approve 1")
    async with world.running():
        edit(world, RENAME, ("[targets.sandbox]", "[targets.play]"))
        assert await world.refused(OLGA, "fix core") == "target_changed"
        assert "under way" in (await world.ok(OLGA, "scan core")).data["targets"][0]["error"]
        during = await status(world)
        assert during["running"] == [1] and during["mismatched"][0]["name"] == "core"
        assert await events(world, "target_") == [("target_renamed", "play")]
    done = await status(world)
    assert (done["mismatched"], done["targets"][0]["result"]) == ([], "clean")
    assert ((await world.proposal()).target, len(world.network.applies)) == ("core", 1)


async def test_a_run_can_be_cancelled_after_its_environment_is_renamed(world):
    await world.drift()
    await world.ok(ANA, "approve 1")
    async with world.running():
        edit(world, *RENAME_PROD)
        await world.ok(OLGA, "cancel 1")
        assert (await world.proposal()).stopped_by == OLGA
    assert (await world.ok(ANA, "show 1")).data["proposal"]["environment"] == "live"


async def test_targets_that_trade_names_keep_their_own(world):
    await world.drift()
    await world.ok(OLGA, "mute a")
    world.infra["sandbox"].live["a"] = "2"
    await world.scan("sandbox")
    edit(world, RENAME, ("[targets.sandbox]", "[targets.network]"), ("s.core]", "s.sandbox]"))
    assert await listed(world) == [(1, "sandbox", "muted")]
    assert await listed(world, STAGING) == [(2, "network", "open")]


async def test_a_removed_target_makes_way_for_one_that_takes_its_name(world):
    await world.drift()
    await world.ok(OLGA, "mute a")
    world.infra["sandbox"].live["a"] = "2"
    await world.scan("sandbox")
    edit(world, REMOVE, ("[targets.sandbox]", "[targets.network]"))
    assert await listed(world) == [(1, "network.old", "muted")]
    assert await listed(world, STAGING) == [(2, "network", "open")]


async def test_a_new_target_under_a_name_just_given_up_starts_with_nothing(world):
    await crash(world)
    edit(world, RENAME, text=fake_estate())
    world.reconfigure(world.path.read_text() + edited(REMOVE[0], REPOINT))
    assert (await status(world))["held"] == ["core"]
    assert await listed(world) == [(1, "core", "open")]


async def test_a_renamed_environment_stays_frozen(world):
    await world.ok(OLGA, "freeze prod 2h release")
    stale = world.ctx
    edit(world, *RENAME_PROD)
    await world.drift()
    assert await world.refused(ANA, "approve 1") == "frozen"
    assert [*(await status(world))["freezes"]] == ["live"]
    assert "prod is now called live. It stays frozen" in world.chat.said()
    assert await events(world, "target_") == []
    await world.ok(ANA, "unfreeze live")
    assert (await world.approve()).state == "verified"
    world.ctx = stale
    assert await world.refused(OLGA, "freeze prod 2h again") == "target_changed"


@pytest.mark.parametrize("end", ["unfreeze core", "unfreeze prod", "time"])
@pytest.mark.parametrize("changes", [[], [REPOINT], [DROP_PROD]], ids=["moved", "changed", "gone"])
async def test_a_target_takes_its_freeze_to_another_environment(world, changes, end):
    await world.ok(OLGA, "freeze prod 2h release")
    edit(world, RENAME, MOVE, *changes)
    world.network.live["a"] = world.infra["sandbox"].live["a"] = "2"
    await world.scan("sandbox")
    await world.scan("core")
    await world.ok(ANA, "approve 1", channel=STAGING)
    assert await world.refused(ANA, "approve 2", channel=STAGING) == "frozen"
    assert (await status(world, STAGING))["frozen_targets"]["core"]["from"] == "prod"
    assert "core is still frozen" in world.chat.said(STAGING)
    assert "unfreeze core" in str((await world.say("cli:ana", "unfreeze staging")).refusal)
    if end == "time":
        world.clock.advance(hours=2)
    else:
        await world.ok("cli:ana", end)
    assert (await status(world, STAGING))["frozen_targets"] == {}
    assert (await world.proposal(2)).freeze is None
    await world.ok(ANA, "approve 2", channel=STAGING)


async def test_an_open_window_is_taken_along_too_and_only_its_approvers_end_it(make_world):
    window = 'freezes = [{ from = "02:00", to = "05:00" }]\nroles.approvers = ["bob"]'
    world = await make_world(prod=window)
    await status(world)
    edit(world, MOVE)
    assert [*(await status(world, STAGING))["frozen_targets"]] == ["network"]
    assert await world.refused("cli:ana", "unfreeze network") == "forbidden"
    await world.ok("cli:bob", "unfreeze network")


async def test_what_a_removed_target_leaves_is_shown_to_its_own_and_can_be_let_go(world):
    world.network.live["b"] = "2"
    await crash(world)
    await world.ok(OLGA, "snooze b 1h")
    edit(world, REMOVE)
    left = {"name": "network", "environment": "prod", "findings": 2, "holds": 1, "interrupted": 1}
    reply = await world.ok(ANA, "status")
    assert reply.data["removed"] == [left] and "dismiss network" in words(reply.message)
    assert await listed(world) == [(1, "network", "open"), (2, "network", "snoozed")]
    assert await listed(world, STAGING) == [] == (await status(world, STAGING))["removed"]
    assert await world.refused(ANA, "unlock network", channel=STAGING) == "not_found"
    for command in ("fix F1", "accept F1", "scan network"):
        assert "isn't in the configuration" in str((await world.say(OLGA, command)).refusal)
    assert await world.refused(OLGA, "unlock network") == "forbidden"
    for command in ("unmute network", "dismiss network retired", "unlock network"):
        await world.ok(ANA, command)
    assert "Nothing needs a person" in words((await world.ok(ANA, "status")).message)
    await world.flush()
    assert "dismissed" in world.chat.said() and world.chat.said(STAGING) == ""


async def test_what_a_removed_environment_leaves_is_kept_from_other_channels(world):
    await world.drift()
    await world.ok(OLGA, "freeze prod 2h release")
    edit(world, REMOVE, DROP_PROD)
    elsewhere = await status(world, STAGING)
    assert (elsewhere["freezes"], elsewhere["removed"], await listed(world, STAGING)) == (
        {},
        [],
        [],
    )
    assert await world.refused(ANA, "unfreeze prod", channel=STAGING) == "not_found"
    here = (await world.ok("cli:ana", "status")).data
    assert [*here["freezes"]] == ["prod"] and here["removed"][0]["findings"] == 1
    await world.ok("cli:ana", "unfreeze prod")
    await world.ok("cli:ana", "dismiss F1")
    after = (await world.ok("cli:ana", "status")).data
    assert (after["freezes"], after["removed"]) == ({}, [])


@pytest.mark.parametrize("name", ["network", "core"])
async def test_a_target_that_comes_back_finds_what_it_left(world, name):
    await crash(world)
    await world.ok(OLGA, "mute a")
    edit(world, REMOVE)
    await status(world)
    edit(world, ("[targets.network]", f"[targets.{name}]"), text=fake_estate())
    assert await listed(world) == [(1, name, "muted")] and not (await world.findings())[0].unseen
    back = await status(world)
    assert (back["held"], back["removed"]) == ([name], [])


async def test_of_two_that_are_alike_neither_is_guessed_at(world):
    await crash(world)
    await world.ok(OLGA, "mute a")
    world.reconfigure(edited(fake_estate(), RENAME) + REMOVE[0].replace("network", "edge"))
    assert await listed(world) == [(1, "network", "muted")]
    assert (await status(world))["held"] == ["network", "core", "edge"]
    assert await world.sql("SELECT target FROM holds") == [("network",)]


@pytest.mark.parametrize(("changes", "proposed"), [([], False), ([MOVE], True)])
async def test_the_only_likely_successor_keeps_the_mutes_unless_it_moved(world, changes, proposed):
    await world.drift()
    await world.ok(OLGA, "mute a")
    edit(world, RENAME, REPOINT, *changes)
    await world.scan("core")
    assert bool(await world.proposals(State.PENDING)) is proposed
    assert ("core has been given 1 mute from network" in world.chat.said()) is not proposed


async def test_a_muted_alert_stays_muted_on_the_target_that_now_matches(make_world):
    world = await alerting(make_world, more="", network='alerts = { service = "web" }')
    await send(world, alert())
    await world.ok(OLGA, "mute F1")
    edit(world, (SERVICE, ""))
    assert await listed(world) == [(1, "network", "muted")]


async def test_a_report_keeps_the_break_glass_of_a_renamed_target(world):
    await world.drift()
    await world.break_glass()
    edit(world, RENAME)
    report = (await world.ok(ANA, "report")).data["report"]
    assert len(report["break_glass"]) == 1 and report["fixes"] == {"verified": 1}


async def test_a_scheduled_action_is_not_due_again_under_the_new_name(world, monkeypatch):
    asked = []

    async def propose_order(ctx, actor, target, order):
        asked.append(target.name)

    async def keep(name):
        estate = world.ctx.estate
        target = replace(estate.targets[name], timetable=(("backup", "0 2 * * *"),))
        ctx = replace(world.ctx, estate=replace(estate, targets={**estate.targets, name: target}))
        await recover.sweep(ctx)
        await timetable.keep(ctx, target)

    monkeypatch.setattr(timetable, "propose_order", propose_order)
    await keep("network")
    edit(world, RENAME)
    await keep("core")
    assert asked == ["network"]
    world.clock.advance(days=1)
    await keep("core")
    assert asked == ["network", "core"]


async def test_a_name_that_a_run_still_has_is_not_given_to_a_new_target(world):
    await world.drift()
    await world.ok(ANA, "approve 1")
    async with world.running():
        world.reconfigure(edited(fake_estate(), RENAME) + edited(REMOVE[0], REPOINT))
        waiting = (await status(world))["mismatched"]
        assert {each["name"] for each in waiting} == {"core", "network"}
    results = {each["name"]: each["result"] for each in (await status(world))["targets"]}
    assert results == {"core": "clean", "network": None}


async def test_a_scan_at_another_thing_closes_no_finding(world):
    await world.drift(a="2", b="2")
    edit(world, REPOINT)
    await world.drift(a="1")
    assert [bool(it.unseen) for it in await world.findings()] == [True, False]
    await world.drift(b="1")
    await world.drift(b="2")
    edit(world, ('"other"', '"third"'))
    await world.drift(b="1")
    assert "Its finding stays open" in (await world.proposals())[-1].note
    edit(world, ('"third"', '"other"'))
    await world.scan()
    assert [it.address for it in await world.findings()] == ["a"]
    edit(world, text=fake_estate())
    assert (await world.scan()).result == "clean"


async def test_a_repointed_target_is_not_clean_on_the_old_evidence(world):
    await world.scan()
    edit(world, ('kind = "kubernetes"', 'kind = "kubernetes"\ntimeout = "5m"'))
    assert (await status(world))["targets"][0]["result"] == "clean"
    edit(world, REPOINT)
    (target,) = (await status(world))["targets"]
    assert (target["result"], target["observed_at"]) == (None, None)
    assert await world.sql("SELECT name FROM targets WHERE wanted") == [("network",)]
    await world.flush()
    assert "earlier scans no longer count" in world.chat.said()


@pytest.mark.parametrize(
    ("changes", "home"),
    [
        ([], "shop"),
        ([('{ team = "api" }', '{ service = "web" }')], "shop"),
        ([('{ team = "api" }', '{ team = "other" }')], "api"),
    ],
    ids=["renamed", "routed by its labels", "matching nothing"],
)
async def test_a_firing_alert_stays_open_and_its_runbook_is_offered(make_world, changes, home):
    world = await alerting(make_world)
    await status(world)
    await send(world, alert())
    names = (("[targets.api]", "[targets.shop]"), ('["api"]', '["shop"]'))
    text = edited(fake_estate() + SERVICE + TRIM, *names, *changes)
    world, old = await make_world(text), world
    world.chat = old.chat
    world.ctx = replace(world.ctx, chats=old.ctx.chats)
    assert await listed(world) == [(1, home, "open")] and await listed(world, STAGING) == []
    await world.triage()
    waiting = [each.target for each in await world.proposals(State.PENDING)]
    assert waiting == (["shop"] if home == "shop" else [])
    assert "cleared" not in world.chat.said().lower()


async def test_an_alert_that_arrived_under_both_names_is_one_finding(make_world):
    world = await alerting(make_world, more="")
    await status(world)
    await send(world, alert())
    (first,) = await world.findings()
    async with world.ctx.store.write() as tx:
        await tx.findings.add([replace(first, target="shop")])
    edit(world, ("[targets.api]", "[targets.shop]"))
    assert await listed(world) == [(1, "shop", "open")]


async def test_two_interrupted_runs_on_one_thing_each_need_unlocking(world):
    await crash(world)
    async with world.ctx.store.write() as tx:
        await tx.proposals.add(replace(await tx.proposals.get(1), target="core"))
    edit(world, RENAME)
    unlocked = [(await world.ok(ANA, "unlock core")).data["proposal"]["id"] for _ in range(2)]
    assert unlocked == [1, 2] and (await status(world))["held"] == []


async def test_many_edits_at_once_are_one_message_and_only_a_hold_keeps_its_successors(world):
    def many(name):
        table = '[targets.{0}{1}]\nkind = "helm"\nenvironment = "prod"\nrelease = "{0}{1}"\n'
        return "".join(table.format(name, number) for number in range(20))

    world.reconfigure(fake_estate() + many("a"))
    await crash(world)
    world.reconfigure(edited(fake_estate(), RENAME, REPOINT) + many("b"))
    await status(world)
    async with world.ctx.store.read() as reader:
        removed = (await reader.configuration.targets(only_removed=True)).values()
    assert {it.name: it.successors for it in removed if it.successors} == {"network": ("core",)}
    world.reconfigure(world.path.read_text().replace("[targets.b", "[targets.c"))
    await world.work()
    assert world.chat.said().count("The configuration changed") == 2
    assert "and 5 more" in words(world.chat.top()[-1])


async def test_a_shell_that_differs_from_the_server_changes_nothing(world):
    await crash(world)
    await world.loops().announce()
    edit(world, RENAME)
    for _ in range(2):
        seen = await status(world)
        assert seen["held"] == ["network"] and "reload" in seen["mismatched"][0]["reason"]
    assert await world.refused(OLGA, "fix core") == "target_changed"
    assert await listed(world) == [(1, "network", "open")] and await events(world, "target_") == []
    world.clock.advance(seconds=3 * presence.HEARTBEAT.total_seconds())
    assert (await status(world))["held"] == ["core"]


async def test_replicas_follow_once_when_the_last_has_reloaded(world):
    await crash(world)
    first, second = world.loops(), world.loops()
    await second.announce()
    edit(world, RENAME, ('kind = "kubernetes"', 'kind = "kubernetes"\nevery = "1m"'))
    world.clock.advance(seconds=1)
    for reloading, renames in ((first, 0), (second, 1)):
        reloading.use(world.ctx, ())
        for server in (first, second, first, second):
            await server.tick()
            for jobs in (server.scans, server.deliveries):
                await jobs.finished()
        assert await events(world, "target_") == [("target_renamed", "core")] * renames
        assert await world.sql("SELECT target FROM findings") == [(("network", "core")[renames],)]


@pytest.mark.parametrize("changes", [[RENAME], [RENAME, REPOINT], [MOVE], [REPOINT]])
async def test_an_older_configuration_takes_nothing_back_until_it_is_saved_again(world, changes):
    await world.drift()
    older = world.ctx
    edit(world, *changes)
    await world.ok("cli:ana", "status")
    newer, followed = world.ctx, await events(world, "target_")
    for world.ctx in (older, newer, older):
        await world.ok("cli:ana", "status")
    assert followed and await events(world, "target_") == followed
    assert "newer configuration" in str((await world.say("cli:ana", "fix network")).refusal)
    world.reconfigure(fake_estate())
    await world.ok("cli:ana", "fix network")


async def test_a_command_does_not_wait_for_ever_on_a_run_that_it_may_not_start(world):
    await world.drift()
    await world.ok(ANA, "approve 1")
    older = world.ctx
    edit(world, REPOINT)
    await status(world)
    assert (await wait_or_run(older, 1, print)).state == "approved" and not world.network.applies


async def test_what_an_earlier_release_left_under_a_lost_name_comes_into_view(world):
    await crash(world)
    await world.sql("DELETE FROM known_targets")
    await world.sql("UPDATE installation SET configuration = NULL")
    edit(world, RENAME)
    (left,) = (await status(world))["removed"]
    assert (left["name"], left["findings"], left["interrupted"]) == ("network", 1, 1)


async def test_a_repository_that_cannot_be_read_removes_nothing(make_world, tmp_path):
    repository = Repository(tmp_path / "origin")
    repository.commit({"live/a/main.tf": "", "live/b/main.tf": ""})
    table = f"""[targets.live]
kind = "terraform"
environment = "prod"
path = "live/*"
git = {{ url = "{repository.path}" }}"""
    world = await make_world(team() + table)
    world.use("live/a", backend=(infra := FakeInfra("live/a")))
    infra.live["a"] = "2"
    await world.scan("live/a")

    repository.path.rename(away := tmp_path / "away")
    shutil.rmtree(world.app.config.provisions.cache)
    world.ctx = replace(world.ctx, estate=load(world.path).estate)
    await reconcile(world.ctx)
    assert [*world.ctx.estate.targets] == ["live"] and (await status(world))["removed"] == []
    assert await listed(world) == [(1, "live/a", "open")] and await world.states() == ["pending"]
    assert await events(world, "target_") == []

    away.rename(repository.path)
    edit(world, ("[targets.live]", "[targets.roots]"))
    assert await listed(world) == [(1, "roots/a", "open")]
