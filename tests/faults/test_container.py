"""The image's entry point as process 1 of a real PID namespace, in the middle of a real apply."""

import asyncio
import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.processes import DRIFTGATE, SOCKET_MODE, child_of
from tests.support.slow_apply import mid_apply, saved

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("slow_root")]
UNSHARE = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"]
DOCKERFILE = (Path(__file__).parents[2] / "manifests/Dockerfile").read_text()


@pytest.fixture
def argv():
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("this needs user namespaces")
    lines = re.findall(r"^(?:ENTRYPOINT|CMD) (.*)", DOCKERFILE, re.M)
    words = [word for line in lines for word in json.loads(line)]
    return [*UNSHARE, *(DRIFTGATE if word == "driftgate" else word for word in words)]


@pytest.mark.parametrize("how", ["stopped", "killed"])
async def test_terraform_saves_its_state_and_releases_its_lock(
    tmp_path, root, slack, configure, argv, how
):
    configure(top='drain = "0s"')
    lock, env = root / ".terraform.tfstate.lock.info", {**os.environ, **SOCKET_MODE}
    container = await asyncio.create_subprocess_exec(*argv, cwd=tmp_path, env=env)
    try:
        card = await mid_apply(slack, root)
        assert lock.exists()
        first = child_of(container.pid)
        if how == "stopped":
            os.kill(first, signal.SIGTERM)
        else:
            os.kill(child_of(first), signal.SIGKILL)
        assert await container.wait() == (0 if how == "stopped" else 128 + signal.SIGKILL)
    finally:
        with suppress(ProcessLookupError):
            container.kill()
    assert saved(root) and not lock.exists()
    assert not list((tmp_path / "tmp").glob("driftgate-*"))
    assert ("#1 Failed" in card.text) == (how == "stopped")
