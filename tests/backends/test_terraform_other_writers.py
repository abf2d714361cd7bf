"""Scans and runs while someone else applies the same root."""

import asyncio
import json
import subprocess

import pytest
from aiohttp import web

from driftgate_adapters.backends.terraform.program import Program
from tests.support.loopback import serving
from tests.support.processes import eventually
from tests.support.roots import MOTD

pytestmark = pytest.mark.slow

SLOW = """
resource "terraform_data" "slow" {
  provisioner "local-exec" { command = "touch began; until test -e go; do sleep 0.1; done" }
}
"""


async def test_a_scan_during_an_apply_is_postponed_and_proposes_nothing(root, watch):
    root.build(MOTD).write(SLOW, "slow.tf")
    world = await watch('lock_timeout = "0s"')
    apply = [root.binary, "apply", "-auto-approve"]
    pipeline = await asyncio.create_subprocess_exec(
        *apply, cwd=root.path, stdout=subprocess.DEVNULL
    )
    try:
        await eventually((root / "began").exists)
        scanned = await world.scan()
    finally:
        (root / "go").touch()
        await pipeline.wait()
    assert (scanned.result, pipeline.returncode) == ("postponed", 0)
    assert not await world.findings() and not await world.proposals()
    # What a killed tool leaves behind is no lock.
    (root / ".terraform.tfstate.lock.info").write_text('{"Operation": "OperationTypeApply"}')
    assert (await world.scan()).result == "clean"


class RemoteState:
    """The server of an `http` backend. As on S3, only taking its lock shows who has it."""

    def __init__(self):
        self.body, self.lock, self.attempts = b"", None, 0

    def write_again(self):
        state = json.loads(self.body)
        self.body = json.dumps({**state, "serial": state["serial"] + 1}).encode()

    async def handle(self, request):
        if request.method == "GET":
            return web.Response(body=self.body, status=200 if self.body else 404)
        if request.method == "POST":
            self.body = await request.read()
        elif request.method == "UNLOCK":
            self.lock = None
        else:
            self.attempts += 1
            if self.lock:
                return web.Response(body=self.lock, status=423)
            self.lock = await request.read()
        return web.Response()


@pytest.fixture
async def remote(root, stack):
    state = RemoteState()
    url = await stack.enter_async_context(serving([web.route("*", "/", state.handle)]))
    addresses = "".join(f'{key}address = "{url}/"\n' for key in ("", "lock_", "unlock_"))
    await asyncio.to_thread(root.build, f'terraform {{\nbackend "http" {{\n{addresses}}}\n}}{MOTD}')
    (root / "motd.txt").write_text("edited")
    state.attempts = 0
    return state


def before_each(command, monkeypatch, action):
    async def run(self, *args, real=Program.run, **how):
        if args[0] == command:
            action()
        return await real(self, *args, **how)

    monkeypatch.setattr(Program, "run", run)


async def test_only_a_run_asks_for_the_lock(root, remote, watch):
    remote.lock = b'{"ID": "1", "Who": "pipeline@ci"}'
    world = await watch('lock_timeout = "0s"')
    assert ((await world.scan()).result, remote.attempts) == ("drifted", 0)
    proposal = await world.approve()
    assert proposal.state == "failed" and "never forces a lock" in proposal.receipt.error
    assert (root / "motd.txt").read_text() == "edited"


async def test_a_state_written_during_the_plan_postpones_the_scan(remote, watch, monkeypatch):
    before_each("plan", monkeypatch, remote.write_again)
    world = await watch()
    assert (await world.scan()).result == "postponed" and not await world.proposals()


async def test_a_plan_that_went_stale_is_never_applied(root, remote, watch, monkeypatch):
    world = await watch()
    await world.scan()
    before_each("apply", monkeypatch, remote.write_again)
    proposal = await world.approve()
    assert proposal.state == "failed" and "Someone else changed" in proposal.receipt.error
    assert (root / "motd.txt").read_text() == "edited"
