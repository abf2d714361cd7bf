import asyncio
import os
from datetime import timedelta

import pytest

from driftgate_adapters.process import runner
from driftgate_core.errors import BackendError
from tests.support.processes import eventually, is_alive


def shell(folder, script, timeout=60, **options):
    limit = timedelta(seconds=timeout)
    return runner.run(["sh", "-c", script], cwd=folder, env=os.environ, timeout=limit, **options)


async def test_both_streams_and_the_exit_code_come_back(tmp_path):
    ended = await shell(tmp_path, "head -c 300000 /dev/zero; printf 'bad \\377' >&2; exit 3")
    assert (ended.code, len(ended.stdout), ended.stderr) == (3, 300_000, "bad \ufffd")


async def test_a_missing_program_is_named(tmp_path):
    ended = await runner.run(["/no/such"], cwd=tmp_path, env={}, timeout=timedelta(minutes=1))
    assert ended.code and "Can't start /no/such" in ended.stderr


async def test_a_cancelled_tool_is_interrupted_and_heard_out(tmp_path):
    lines = []
    script = "trap 'echo saved; exit' INT; echo ready; while :; do sleep 0.05; done"
    task = asyncio.create_task(shell(tmp_path, script, on_line=lines.append))
    await eventually(lambda: lines)
    task.cancel()
    await asyncio.wait([task])
    assert lines == ["ready", "saved"]


async def test_a_tool_that_ignores_the_interrupt_is_killed_with_its_children(tmp_path):
    lines, grace = [], timedelta(seconds=0.1)
    script = "trap '' INT; sleep 100 & echo $!; wait"
    task = asyncio.create_task(shell(tmp_path, script, on_line=lines.append, grace=grace))
    await eventually(lambda: lines)
    task.cancel()
    await asyncio.wait([task])
    assert await eventually(lambda: not is_alive(int(lines[0])), 5)


async def test_a_hang_and_a_flood_are_errors(tmp_path):
    with pytest.raises(BackendError, match="interrupted after"):
        await shell(tmp_path, "exec sleep 100", timeout=0.2)
    with pytest.raises(BackendError, match="more than 1 MB"):
        await shell(tmp_path, "exec yes", largest=2**20)
