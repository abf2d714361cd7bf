"""A handler that a run notified and didn't finish is remembered until a run does it."""

import asyncio
import json
from unittest.mock import Mock

import pytest

from driftgate_core.errors import BackendError
from tests.support.fakes import words
from tests.support.playbooks import Playbook, fix, look, open_addresses, watching
from tests.support.processes import eventually
from tests.support.world import ANA, OLGA, team

CONF = "- {name: Conf, put: {name: conf, content: new}, notify: Restart}\n"
FLAKY = "- {name: Flaky, raw: 'test -e {{ home }}/go'}\n"
SLOW = (
    "- {name: Slow, raw: 'test -e {{ home }}/go || (touch {{ home }}/slow; tail -f /dev/null)'}\n"
)
RESTART = "handlers: [{name: Restart, raw: 'echo restart >> {{ home }}/log'}]"
LOST = "web1: Restart (handler)"


@pytest.fixture
def book(tmp_path):
    return Playbook(tmp_path / "book")


async def lose(make_world, book, extra=""):
    """A world in which a fix has failed, and the next one won't."""
    world = await watching(make_world, book, extra)
    with pytest.raises(BackendError, match="Left undone"):
        await fix(world)
    book.on("web1", "go").touch()
    return world


@pytest.mark.slow
async def test_a_handler_lost_to_a_later_failure_is_proposed_and_run(make_world, book):
    world = await watching(make_world, book.play(CONF + FLAKY, RESTART))
    await world.scan()
    failed = await world.approve()
    assert failed.state == "failed" and f"Left undone: {LOST}." in failed.receipt.error
    book.on("web1", "go").touch()

    assert (await world.scan()).result == "drifted" and await open_addresses(world) == [LOST]
    (change,) = (await world.proposal(2)).plan.changes
    assert change.remembered and not book.on("web1", "log").exists()
    assert (await world.approve(2)).state == "verified"
    assert book.on("web1", "log").read_text() == "restart\n" and not await open_addresses(world)


@pytest.mark.slow
async def test_a_handler_that_fails_stays_undone_until_it_is_dismissed(make_world, book):
    handlers = (
        "handlers: [{name: Restart, raw: 'false'}, {name: Warm, raw: 'true', listen: Restart}]"
    )
    world = await lose(make_world, book.play(CONF, handlers))
    await world.scan()
    assert (await world.approve()).state == "failed"
    assert (await world.scan()).result == "drifted"
    assert await open_addresses(world) == [LOST, "web1: Warm (handler)"]
    await world.ok(OLGA, "dismiss F1 restarted by hand")
    assert (await look(world)).plan.addresses == ["web1: Warm (handler)"]
    await world.ok(OLGA, "dismiss F2 not needed")
    assert (await world.scan()).result == "clean"
    async with world.ctx.store.read() as reader:
        assert list(await reader.memos.of_target("network")) == ["(last check of the hosts)"]


@pytest.mark.slow
async def test_only_what_was_notified_and_not_run_is_remembered(make_world, book):
    """One was flushed, one is for another system, and one's task was never reached."""
    book.play(
        "- {name: Early, put: {name: early, content: new}, notify: Flushed}\n"
        "- meta: flush_handlers\n"
        + CONF
        + FLAKY
        + "- {name: Late, put: {name: late, content: new}, notify: Unreached}",
        """
        handlers:
        - {name: Flushed, raw: 'true'}
        - {name: Restart, raw: 'true'}
        - {name: On AIX, raw: 'true', listen: Restart, when: false}
        - {name: Unreached, raw: 'true'}
        """,
    )
    survey = await look(await lose(make_world, book))
    assert survey.plan.addresses == ["web1: Late", LOST] and not survey.unmanaged


@pytest.mark.slow
async def test_it_runs_where_it_would_have_and_only_on_its_host(make_world, book):
    book.hosts("web1", "web2").play(
        CONF + FLAKY + "- meta: flush_handlers\n- {name: Wait, raw: 'echo wait >> {{ home }}/log'}",
        RESTART + "\npre_tasks: [{name: Drain, raw: 'echo drain >> {{ home }}/log'}]",
    )
    book.on("web2", "go").touch()
    world = await lose(make_world, book)
    await fix(world)
    assert book.on("web1", "log").read_text().split() == ["drain", "drain", "restart", "wait"]
    assert book.on("web2", "log").read_text().split() == ["drain", "restart", "wait"]


@pytest.mark.slow
async def test_it_is_found_after_its_play_and_its_task_were_renamed(make_world, book):
    world = await lose(make_world, book.play(CONF + FLAKY, RESTART))
    book.play(CONF.replace("Conf", "Settings"), RESTART + "\nname: Another name")
    await world.scan()
    assert (await world.approve()).state == "verified" and book.on("web1", "log").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("Restart", "Bounce", "no longer gets to a handler of that name"),
        ("name: Restart,", "name: Restart, when: false,", "its condition is false now"),
    ],
)
async def test_one_that_cannot_run_stays_open_and_spoils_no_other_fix(
    make_world, book, old, new, why
):
    world = await lose(make_world, book.play(CONF + FLAKY, RESTART))
    book.edit(old, new)
    book.edit(
        "  - {name: Flaky", "  - {name: Motd, put: {name: motd, content: a}}\n  - {name: Flaky"
    )
    await world.scan()
    assert "Work left undone" in world.chat.said() and why in world.chat.said()
    assert (await world.approve()).state == "verified" and await open_addresses(world) == [LOST]


@pytest.mark.slow
async def test_a_roles_included_handler_is_undone_until_all_of_it_has_run(make_world, book):
    book.write(CONF.replace("Restart", "changed"), "roles/app/tasks/main.yml")
    handlers = "- {name: 'Restart {{ 1 + 1 }}', include_tasks: steps.yml, listen: changed}\n"
    handlers += "- {meta: reset_connection, listen: changed}"
    book.write(handlers, "roles/app/handlers/main.yml")
    steps = "- {raw: 'true'}\n" + FLAKY + "- {raw: 'touch {{ home }}/log'}"
    book.write(steps, "roles/app/handlers/steps.yml").play("- include_role: {name: app}")
    world = await lose(make_world, book)
    await world.scan()
    assert "web1: app : Restart {{ 1 + 1 }} (handler)" in await open_addresses(world)
    assert (await world.approve()).state == "verified" and book.on("web1", "log").exists()
    assert not await open_addresses(world)


@pytest.mark.slow
async def test_a_handler_that_a_later_role_replaces_is_not_left_undone(make_world, book):
    for role in ("one", "two"):
        book.write(CONF.replace("conf,", f"{role},"), f"roles/{role}/tasks/main.yml")
        book.write("- {name: Restart, raw: 'true'}", f"roles/{role}/handlers/main.yml")
    book.play("- include_role: {name: one}\n- include_role: {name: two}")
    world = await watching(make_world, book)
    await world.scan()
    assert (await world.approve()).state == "verified" and not await open_addresses(world)


@pytest.mark.slow
async def test_a_loop_that_fails_halfway_leaves_its_handler_undone(make_world, book):
    loop = (
        "- {put: {name: '{{ item }}', content: new}, loop: [a, b], notify: Restart, no_log: true}"
    )
    book.play("- {raw: 'mkdir -p {{ home }}/b'}\n" + loop, RESTART)
    world = await lose(make_world, book)
    book.on("web1", "b").rmdir()
    assert LOST in (await look(world)).plan.addresses


@pytest.mark.slow
async def test_a_handler_that_the_playbook_drops_is_not_verified(make_world, book):
    world = await watching(make_world, book.play(CONF + "- meta: end_play", RESTART))
    await world.scan()
    done = await world.approve()
    assert done.state == "unverified" and LOST in done.receipt.error
    assert await open_addresses(world) == [LOST]


@pytest.mark.slow
async def test_a_task_that_waits_for_a_change_is_remembered_too(make_world, book):
    conf = CONF.replace("notify: Restart", "register: conf")
    book.play(conf + FLAKY + "- {name: Reload, raw: 'true', when: conf is changed}")
    world = await lose(make_world, book)
    assert (await world.scan()).result == "drifted"
    assert await open_addresses(world) == ["web1: Reload (follow-up)"]
    book.on("web1", "conf").write_text("edited again")
    await world.scan()
    assert (await world.approve()).state == "verified" and not await open_addresses(world)


@pytest.mark.slow
async def test_a_change_that_the_scan_really_makes_leaves_its_handler_undone(make_world, book):
    book.play(CONF.replace("notify", "check_mode: false, notify"), RESTART)
    world = await watching(make_world, book)
    await look(world)
    await world.scan()
    assert await open_addresses(world) == [LOST] and not book.on("web1", "log").exists()
    assert (await world.approve()).state == "verified" and book.on("web1", "log").exists()


@pytest.mark.slow
async def test_it_outlasts_a_failure_under_the_free_strategy_and_in_batches(make_world, book):
    book.hosts("web1", "web2", "web3").play(CONF + FLAKY, RESTART + "\nstrategy: free\nserial: 2")
    world = await lose(make_world, book)
    for host in ("web2", "web3"):
        book.on(host, "go").touch()
    await world.scan()
    assert await open_addresses(world) == [
        LOST,
        "web2: Restart (handler)",
        "web3: Conf",
        "web3: unfinished run",
    ]
    assert (await world.approve()).state == "verified"
    assert {book.on(f"web{n}", "log").read_text() for n in "123"} == {"restart\n"}


@pytest.mark.slow
async def test_a_cancelled_run_names_its_handler(make_world, book):
    world = await make_world(team(top='lease = "3s"') + book.play(CONF + SLOW, RESTART).target())
    await world.scan()
    await world.ok(ANA, "approve 1")
    running = asyncio.create_task(world.work())
    await eventually(book.on("web1", "slow").exists)
    await world.ok(OLGA, "cancel 1")
    await running
    assert f"Left undone: {LOST}" in words(world.chat.top()[0])
    assert (await look(world)).plan.addresses == [LOST]


@pytest.mark.slow
async def test_a_handler_is_stored_before_the_change_that_notifies_it(make_world, book):
    """Whenever the process dies, the store has it already."""
    world = await watching(make_world, book.play(SLOW + CONF, RESTART))
    async with world.session() as session:
        prepared = (await session.plan()).prepared
        applying = asyncio.create_task(prepared.apply(Mock()))
        await eventually(book.on("web1", "slow").exists)
        assert (await look(world)).plan.addresses == ["web1: Conf", LOST]
        applying.cancel()
        await asyncio.wait([applying])
    assert (await look(world)).plan.addresses == ["web1: Conf"]


@pytest.mark.slow
async def test_nothing_secret_is_remembered(make_world, book):
    tasks = "- {name: Conf name-SECRET, put: {name: conf, content: '{{ item }}'}, no_log: true,"
    tasks += " loop: [item-SECRET], notify: Restart name-SECRET}\n"
    keys = RESTART.replace("Restart", "Restart name-SECRET") + "\nname: Play name-SECRET"
    book.play(tasks + FLAKY, keys)
    world = await lose(make_world, book, 'extra_vars.api_token = "name-SECRET"')
    await world.scan()
    async with world.ctx.store.read() as reader:
        memos = {
            address: memo.data
            for address, memo in (await reader.memos.of_target("network")).items()
        }
    assert memos and "SECRET" not in json.dumps(memos)
    assert (await world.approve()).state == "verified" and book.on("web1", "log").exists()
    assert b"SECRET" not in world.stored_bytes()


UNFINISHED = "web1: unfinished run"
DRAINED = """
pre_tasks: [{name: Drain, raw: 'touch {{ home }}/drained', delegate_to: localhost}]
post_tasks: [{name: Undrain, raw: 'cd {{ home }}; mv drained served', delegate_to: localhost}]
"""
QUIET_CONF = CONF.replace(", notify: Restart", "")


@pytest.mark.slow
async def test_steps_that_a_failed_fix_did_not_reach_are_open_until_a_run_does_them(
    make_world, book
):
    world = await watching(make_world, book.play(QUIET_CONF + FLAKY, DRAINED))
    await world.scan()
    assert "Left undone: web1: Undrain (step)." in (await world.approve()).receipt.error
    assert UNFINISHED in await open_addresses(world)
    assert (await world.scan()).result == "drifted" and await open_addresses(world) == [UNFINISHED]
    assert "a run stopped before Undrain" in world.chat.said()
    book.on("web1", "go").touch()
    book.on("web1", "conf").write_text("edited again")
    await world.scan()
    assert (await world.approve(2)).state == "verified" and not await open_addresses(world)
    assert not book.on("web1", "drained").exists()


@pytest.mark.slow
async def test_steps_of_one_name_are_told_apart_and_can_be_dismissed(make_world, book):
    tasks = "- raw: 'true'\n" + QUIET_CONF + FLAKY + "- raw: 'true'\n- raw: 'true'"
    world = await lose(make_world, book.play(tasks))
    (left,) = (await world.scan()).survey.unmanaged
    assert "stopped before raw (2), raw (3)." in left.note
    await world.ok(OLGA, "dismiss F1 done by hand")
    assert (await world.scan()).result == "clean"


@pytest.mark.slow
async def test_a_fix_that_failed_before_it_did_anything_leaves_no_steps(make_world, book):
    refuse = "- {assert: {that: ansible_check_mode}}\n"
    world = await watching(make_world, book.play(refuse + QUIET_CONF + FLAKY))
    with pytest.raises(BackendError, match="Assertion failed"):
        await fix(world)
    assert not (await look(world)).unmanaged


@pytest.mark.slow
async def test_steps_are_stored_during_a_run_and_outlast_its_cancellation(make_world, book):
    world = await watching(make_world, book.play(QUIET_CONF + SLOW, DRAINED))
    async with world.session() as session:
        prepared = (await session.plan()).prepared
        applying = asyncio.create_task(prepared.apply(Mock()))
        await eventually(book.on("web1", "slow").exists)
        assert "Undrain" in (await look(world)).unmanaged[0].note
        applying.cancel()
        await asyncio.wait([applying])
    assert "stopped before Slow, Undrain." in (await look(world)).unmanaged[0].note


@pytest.mark.slow
async def test_a_lost_handler_is_a_finding_as_soon_as_the_run_fails(make_world, book):
    world = await watching(make_world, book.play(CONF + FLAKY, RESTART))
    await world.scan()
    await world.approve()
    assert LOST in await open_addresses(world)
    listed = await world.ok(OLGA, "findings")
    assert f"{LOST} left undone by an earlier run" in words(listed.message)
    await world.scan()
    assert "1 left undone by an earlier run" in world.chat.said()


@pytest.mark.slow
async def test_a_step_that_runs_once_is_due_in_each_batch(make_world, book):
    undrain = "- {name: Undrain, raw: 'true', run_once: true}"
    book.hosts("web1", "web2").play(QUIET_CONF + FLAKY + undrain, "serial: 1")
    book.on("web1", "go").touch()
    with pytest.raises(BackendError, match=r"web2: Undrain \(step\)"):
        await fix(await watching(make_world, book))
