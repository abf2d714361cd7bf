"""The limits on what the configuration's programs and pages give back, at each and past it."""

import json
from datetime import timedelta

import pytest
from aiohttp import web

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.policies.command import PolicyCommand
from driftgate_adapters.policies.settings import PolicySettings
from driftgate_adapters.process import runner
from driftgate_core.errors import BackendError
from driftgate_core.redaction import Redactor
from tests.backends.test_monitoring import seen
from tests.fuzz.bench import DIGEST
from tests.fuzz.limits import MB, figure, figures
from tests.support.alerting import alerting
from tests.support.loopback import serving
from tests.support.world import OLGA

pytestmark = pytest.mark.usefixtures("capped")
RUNBOOK = """
[runbooks.go]
description = "Go"
targets = ["api"]
reversibility = "lossless"
impact = "one"
steps = [{ run = ["sh", "step.sh"] }]
verify = [{ run = ["true"] }]
"""


@pytest.mark.slow
async def test_the_output_of_a_step(make_world, tmp_path):
    largest = figure("The output of a runbook's step or a service's `build`")
    world, step = await alerting(make_world, RUNBOOK), tmp_path / "step.sh"
    step.write_text(f"yes 'a line of output' | head -c {largest - 8}; echo the end")
    run = await world.run("run go api")
    assert run.state == "verified" and run.receipt.output.strip().endswith("the end")
    step.write_text(f"yes | head -c {largest + 1}")
    run = await world.run("run go api")
    assert run.state == "failed" and f"more than {largest // MB} MB" in run.receipt.error


@pytest.mark.slow
async def test_the_output_of_env_command(make_world, tmp_path):
    def prints(variables, size):
        (tmp_path / "tmp/env").write_text(json.dumps(variables).ljust(size))

    largest = figure("The output of `env_command`")
    command = f'env_command = ["cat", "{tmp_path}/tmp/env"]'
    world = await alerting(make_world, f"{command}\n{RUNBOOK}")
    many = {f"V{number}": f"{number:0>1000}" for number in range(largest // 1020)}
    (tmp_path / "step.sh").write_text(f'test -n "${[*many][-1]}"')
    prints(many, largest)
    assert (await world.run("run go api")).state == "verified"
    prints(many, largest + 1)
    assert f"more than {largest // MB} MB" in str((await world.say(OLGA, "run go api")).refusal)


async def test_a_variable_that_is_too_long_for_the_system(tmp_path):
    env, timeout = {"A": "x" * 3 * MB}, timedelta(minutes=1)
    with pytest.raises(BackendError, match="Can't start true: its arguments or variables"):
        await runner.run(["true"], cwd=tmp_path, env=env, timeout=timeout)


@pytest.mark.slow
async def test_the_output_of_a_policy(tmp_path):
    async def checked(script):
        settings = PolicySettings(run=["sh", "-c", script])
        command = PolicyCommand("rules", settings, Provisions(DIGEST, folder=tmp_path))
        return await command.check(["{}"], Redactor())

    largest, most = figures("The output of a policy")
    lines = "yes 'the bucket is public, and its logs are kept for too short a time' | head -c"
    assert (await checked(f"{lines} {largest}; exit 1")).result == "failed"
    flooded = await checked(f"{lines} {largest + 1}")
    assert flooded.result == "error" and f"more than {largest // MB} MB" in flooded.messages[0]
    assert (await checked(f"seq {most}; exit 1")).messages[-1] == str(most)
    assert (await checked(f"seq {most + 1}; exit 1")).messages[-1] == "… and 2 more messages"


async def test_the_page_of_a_check():
    async def answer(request):
        return web.Response(body=b"ok".rjust(int(request.query["size"])))

    largest = figure("The page of an `http` check")
    async with serving([web.get("/", answer)]) as url:
        assert await seen(http=f"{url}?size={largest}", body="ok") == "working: HTTP 200"
        said = await seen(http=f"{url}?size={largest + 1}", body="ok")
        assert said.startswith("unknown") and f"more than {largest // MB} MB" in said
