"""A process with other settings than the server's never gets the server's steps in their place."""

from dataclasses import replace

import pytest

from driftgate_bot.config.load import load
from driftgate_bot.server.server_role import ServerRole
from driftgate_core.model.estate import Version
from driftgate_core.workflows.run.follow import wait_or_run
from tests.support.alerting import SERVICE
from tests.support.fakes import words
from tests.support.world import ANA, OLGA, fake_estate

RUNBOOK = """
[runbooks.mend]
description = "Mend it"
targets = "api"
reversibility = "recoverable"
impact = "one"
steps = [{ run = ["touch", "%s"] }]
verify = [{ run = ["true"] }]
"""


@pytest.fixture
def process(make_world):
    """One more on the same database. Each has a file that was saved later than the last one's."""
    made = []

    async def start(runbook):
        world = await make_world(fake_estate() + SERVICE + runbook)
        made.append(world)
        estate = replace(world.ctx.estate, version=Version(len(made)))
        world.ctx = replace(world.ctx, estate=estate)
        return world

    return start


async def test_a_shell_with_a_newer_runbook_says_that_a_reload_is_needed(process):
    server, shell = await process(RUNBOOK % "old"), await process(RUNBOOK % "new")
    loops = server.loops()
    await loops.announce()
    refusal = (await shell.say("cli:ana", "run mend api")).refusal
    assert refusal.code == "target_changed" and "a reload is needed" in str(refusal)
    status = (await shell.ok("cli:ana", "status")).data
    assert [each["name"] for each in status["mismatched"]] == ["api"]
    assert await shell.proposals() == []

    loops.use(shell.ctx, [])
    await loops.announce()
    await shell.ok("cli:ana", "run mend api")


async def test_a_shell_with_an_older_runbook_is_told_to_use_the_servers(process):
    shell, server = await process(RUNBOOK % "old"), await process(RUNBOOK % "new")
    await server.loops().announce()
    assert "newer settings" in str((await shell.say("cli:ana", "run mend api")).refusal)


async def test_a_comment_a_description_or_a_time_limit_needs_no_reload(process):
    await (await process(RUNBOOK % "old")).loops().announce()
    reworded = RUNBOOK.replace("Mend it", "Mend it well") + "# Checked in May.\n"
    shell = await process('timeout = "5m"\n' + reworded % "old")
    await shell.ok("cli:ana", "run mend api")


async def test_of_replicas_that_differ_the_newer_one_does_the_work(process, tmp_path):
    older, newer = await process(RUNBOOK % "old"), await process(RUNBOOK % "new")
    for world in (older, newer):
        await world.loops().announce()
    assert await older.refused(OLGA, "run mend api") == "target_changed"
    await newer.ok(OLGA, "run mend api")
    await newer.ok(ANA, "approve 1")
    assert await older.work() == [] and await newer.work() == [True]
    assert (tmp_path / "new").exists() and await newer.states() == ["verified"]


async def test_only_the_workers_of_its_environment_have_a_say(process):
    worker, chat = await process(RUNBOOK % "old"), await process(RUNBOOK % "new")
    await worker.loops(ServerRole(False, frozenset({"prod"}))).announce()
    await chat.loops(ServerRole(True, frozenset())).announce()
    assert "a reload is needed" in str((await chat.say(OLGA, "run mend api")).refusal)
    await worker.ok(OLGA, "run mend api")


async def test_a_proposal_from_a_newer_configuration_waits_for_the_reload(process, tmp_path):
    older, newer = await process(RUNBOOK % "old"), await process(RUNBOOK % "new")
    await newer.ok(OLGA, "run mend api")
    await newer.ok(ANA, "approve 1")
    assert (await wait_or_run(older.ctx, 1, lambda _: None)).state == "approved"
    await older.flush()
    assert "a reload is needed" in words(older.chat.top()[-1])
    await newer.work()
    assert await newer.states() == ["verified"] and not (tmp_path / "old").exists()


async def test_a_proposal_from_an_older_configuration_gives_way_to_the_new_steps(process):
    older, newer = await process(RUNBOOK % "old"), await process(RUNBOOK % "new")
    await older.ok(OLGA, "run mend api")
    await newer.approve()
    assert (await newer.proposal(2)).plan.addresses == ["1. touch new"]


async def test_saving_an_included_file_makes_a_configuration_newer(make_world, tmp_path):
    (tmp_path / "mend.toml").write_text(RUNBOOK % "old")
    world = await make_world(fake_estate(top='include = "mend.toml"') + SERVICE)
    (tmp_path / "mend.toml").write_text(RUNBOOK % "new")
    assert load(world.path).estate.version.saved_at > world.ctx.estate.version.saved_at
