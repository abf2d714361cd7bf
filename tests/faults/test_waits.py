"""Real processes are stopped while a runbook waits for its check to clear, and during its undo."""

import signal
import socket

import pytest

from tests.support.processes import ME, cli, eventually, finish, free_port, logged, server, start

pytestmark = pytest.mark.slow

CONFIGURATION = f"""
lease = "4s"
verify_waits = []

[roles]
approvers = ["{ME}"]

[environments.prod]

[targets.api]
kind = "service"
environment = "prod"
checks.disk = {{ tcp = "127.0.0.1:PORT" }}

[runbooks.trim]
description = "Trim the logs"
targets = ["api"]
reversibility = "lossless"
impact = "one"
on = {{ check = "disk" }}
steps = [{{ run = ["sh", "-c", "echo trim >> ran"] }}]
undo = [{{ run = ["sh", "-c", "echo undo >> ran; while test -e slow; do sleep 0.1; done"] }}]
clear_timeout = "12s"
"""


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
async def folder(tmp_path, port):
    (tmp_path / "driftgate.toml").write_text(CONFIGURATION.replace("PORT", str(port)))
    (tmp_path / "ran").touch()
    scanned = await cli(tmp_path, "scan", "api")
    assert "unhealthy" in scanned.out, scanned
    yield tmp_path
    (tmp_path / "slow").unlink(missing_ok=True)


def ran(folder):
    return (folder / "ran").read_text().split()


async def until(folder, **wanted):
    async def check():
        proposal = (await cli(folder, "show", "1", "--json")).json["proposal"]
        return proposal if wanted.items() <= proposal.items() else None

    return await eventually(check, 90)


async def approve_and_stop(folder, how):
    approving = await start(folder, "approve", "1")
    async for line in approving.stderr:
        if b"Waiting for the check disk" in line:
            break
    approving.send_signal(how)
    return await finish(approving)


async def test_the_command_line_resumes_its_own_wait(folder, port):
    stopped = await approve_and_stop(folder, signal.SIGTERM)
    assert stopped.code and "nothing is watching" in stopped.out, stopped
    with socket.create_server(("127.0.0.1", port)):
        resumed = await cli(folder, "resume", "1", "--json")
    assert resumed.json["proposal"]["state"] == "verified" and ran(folder) == ["trim"]


async def test_a_wait_outlasts_a_kill_and_a_drain_and_its_undo_is_never_repeated(folder):
    await approve_and_stop(folder, signal.SIGKILL)
    async with server(folder):
        await logged(folder, "watching #1")
    assert (await until(folder, waiting_to_clear=True))["behind"]["reason"] == "no_worker"

    (folder / "slow").touch()
    async with server(folder) as second:
        await eventually(lambda: "undo" in ran(folder))
        second.kill()
    async with server(folder):
        await until(folder, state="interrupted")
    assert ran(folder) == ["trim", "undo"]
