"""The limits that take minutes and gigabytes to try."""

import json
import os
from datetime import timedelta

import pytest
from aiohttp import web

from driftgate_adapters.backends._shared.inputs import tree
from driftgate_adapters.process import runner
from driftgate_adapters.settings import Connection
from driftgate_adapters.web.client import open_client
from driftgate_core.errors import BackendError
from tests.fuzz.bench import entry
from tests.fuzz.limits import MB, figure, memory_cap
from tests.fuzz.test_limits import CAPTURED
from tests.support.loopback import serving
from tests.support.world import team

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(autouse=True)
def _capped():
    with memory_cap(3072 * MB):
        yield


def write_plan(file, size):
    """A plan of that size, with resources of about 12 KB each. The last one has changed."""
    with file.open("w") as out:
        out.write('{"format_version": "1.2", "resource_changes": [')
        while out.tell() < size - MB:
            values = {f"key{n}": f"value {out.tell() % 9973} of {n} " * 6 for n in range(50)}
            address = {"address": f"t.r{out.tell()}"}
            out.write(json.dumps(entry(values, values, "no-op") | address) + ",")
        out.write(json.dumps(entry({"a": 1}, {"a": 2})) + "]}")
        out.write(" " * (size - out.tell()))


async def test_a_plan(make_world, tmp_path):
    world, file = await make_world(team() + CAPTURED), tmp_path / "plan.json"
    write_plan(file, figure("A plan, live or in `plan_json`"))
    assert (await world.scan()).error is None
    with file.open("a") as out:
        out.write(" ")
    assert "larger than 256 MB" in (await world.scan()).error
    assert [finding.address for finding in await world.findings()] == ["t.x"]


async def test_a_tools_output(tmp_path):
    def printing(size):
        argv = ["head", "-c", str(size), "/dev/zero"]
        return runner.run(argv, cwd=tmp_path, env=os.environ, timeout=timedelta(minutes=5))

    largest = figure("A tool's output")
    assert len((await printing(largest)).stdout) == largest
    with pytest.raises(BackendError, match="more than 256 MB"):
        await printing(largest + 1)


async def test_an_answer():
    async def answer(request):
        return web.Response(body=b"x" * int(request.query["size"]))

    largest = figure("An answer from a cluster, Argo CD, GitHub or a source of alerts")
    async with serving([web.get("/", answer)]) as url, open_client(Connection(), {}) as client:
        assert len((await client.request("GET", f"{url}?size={largest}"))[1]) == largest
        with pytest.raises(BackendError, match="more than 256 MB"):
            await client.request("GET", f"{url}?size={largest + 1}")


def test_the_files_of_a_digest(tmp_path):
    def read():
        return tree.read(tree.Code(home, [home]), tmp_path, ())

    most, home = figure("The files that a digest covers"), tmp_path / "root"
    home.mkdir()
    for number in range(most):
        (home / f"{number}.txt").write_text("x")
    assert len(read().files) == most
    (home / "more.txt").write_text("x")
    with pytest.raises(BackendError, match=f"more than {most:,} files, such as"):
        read()
