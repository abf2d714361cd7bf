"""TERM and KILL in the middle of a real apply."""

import asyncio
import signal

import pytest

from tests.support.processes import SOCKET_MODE, cli, eventually, finish, is_alive, server, start
from tests.support.slow_apply import mid_apply, runs, saved

pytestmark = pytest.mark.usefixtures("slow_root")


@pytest.mark.slow
async def test_term_lets_a_run_finish(tmp_path, root, slack, configure):
    configure()
    async with server(tmp_path, SOCKET_MODE) as process:
        card = await mid_apply(slack, root)
        process.terminate()
        await eventually(lambda: "stopping" in (tmp_path / "serve.log").read_text())
        (root / "go").touch()
        assert await process.wait() == 0
    assert "#1 verified" in slack.thread_text(card)


@pytest.mark.slow
async def test_term_interrupts_gently_when_the_drain_runs_out(tmp_path, root, slack, configure):
    configure(top='drain = "0s"')
    async with server(tmp_path, SOCKET_MODE) as process:
        card = await mid_apply(slack, root)
        process.terminate()
        assert await process.wait() == 0
    assert "#1 Failed" in card.text and "Changed: local_file.motd" in card.text
    assert saved(root) and not is_alive(runs(root)[0])


@pytest.mark.slow
async def test_kill_leaves_no_orphan_no_plan_file_and_no_retry(tmp_path, root, slack, configure):
    configure(top='lease = "2s"')
    async with server(tmp_path, SOCKET_MODE) as process:
        card = await mid_apply(slack, root)
        process.kill()
    lock = root / ".terraform.tfstate.lock.info"
    await eventually(lambda: not is_alive(runs(root)[0]) and not lock.exists())
    await eventually(lambda: not list((tmp_path / "tmp").glob("driftgate-*")))
    assert saved(root)
    (root / "go").touch()
    async with server(tmp_path, SOCKET_MODE):
        await slack.card("#1 Interrupted")
        assert "unlock network" in card.text
        await slack.click("UANA", card, "Scan again")
        second = await slack.card("#2 Drift")
        command = "break-glass 2 --reason tainted --confirm network"
        await slack.slash("UANA", command)
        await slack.told("UANA", "network is held")
        assert len(runs(root)) == 1
        await slack.mention("UANA", "unlock network", thread=card.ts)
        await slack.card("has unlocked")
        await slack.slash("UANA", command)
        await slack.until(lambda: "Fixed and verified" in second.text)


@pytest.mark.slow
async def test_ctrl_c_on_the_cli_interrupts_its_run_gently(tmp_path, root, configure):
    configure()
    await cli(tmp_path, "scan")
    process = await start(tmp_path, "approve", "1", "--json")
    await eventually(lambda: runs(root))
    process.send_signal(signal.SIGINT)
    ran = await finish(process)
    assert (ran.code, ran.json["proposal"]["state"]) == (1, "failed") and saved(root)


@pytest.mark.slow
async def test_cancel_from_another_process_interrupts_a_run(tmp_path, root, configure):
    configure()
    await cli(tmp_path, "scan")
    process = await start(tmp_path, "approve", "1")
    await eventually(lambda: runs(root))
    assert (await cli(tmp_path, "cancel", "1")).code == 0
    ran = await finish(process)
    assert ran.code == 1 and "cancelled" in ran.out and not is_alive(runs(root)[0])


@pytest.mark.slow
async def test_racing_cli_processes_on_a_new_database_make_one_run(tmp_path, root, configure):
    configure()
    (root / "go").touch()
    scans = await asyncio.gather(*(cli(tmp_path, "scan", "--json") for _ in range(3)))
    assert [[proposal["id"] for proposal in ran.json["proposals"]] for ran in scans] == [[1]] * 3
    approvals = await asyncio.gather(*(cli(tmp_path, "approve", "1") for _ in range(4)))
    assert sorted(ran.code for ran in approvals) == [0, 1, 1, 1] and len(runs(root)) == 1
    assert (await cli(tmp_path, "audit", "verify")).code == 0
