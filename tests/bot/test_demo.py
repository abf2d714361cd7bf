"""The demo as a newcomer gets it: installed outside the checkout, with real tools."""

import asyncio
import shutil
import signal
from contextlib import asynccontextmanager, suppress

import pytest

from tests.support import wheels
from tests.support.processes import DRIFTGATE, cli, finish
from tests.support.programs import program

# Each of the long tests runs ansible-playbook six or seven times.
pytestmark = pytest.mark.timeout(400)


class Newcomer:
    """Someone with an empty home, who has only the programs in `bin`."""

    def __init__(self, folder):
        self.home, self.tmp, self.bin = (folder / name for name in ("home", "tmp", "bin"))
        self.home.mkdir()
        self.bin.mkdir()
        for name in ("sh", "touch", "chmod", "mkdir", "rm", "sleep"):
            (self.bin / name).symlink_to(shutil.which(name))

    @asynccontextmanager
    async def demo(self, driftgate, *words, **settings):
        env = {"HOME": str(self.home), "TMPDIR": str(self.tmp), "PATH": str(self.bin)}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        env |= {"LC_ALL": "C.UTF-8", **settings}
        self.process = await asyncio.create_subprocess_exec(
            driftgate, "demo", *words, cwd=self.home, env=env, **pipes
        )
        try:
            yield
        finally:
            with suppress(ProcessLookupError):
                self.process.kill()
            await self.process.wait()

    async def reads(self, words):
        try:
            return (await self.process.stdout.readuntil(words.encode())).decode()
        except asyncio.IncompleteReadError as ended:
            pytest.fail((ended.partial + await self.process.stderr.read()).decode())

    async def types(self, command):
        """Return the command's output. The next one is echoed only when this one has finished."""
        self.process.stdin.write(f"{command}\nwhoami\n".encode())
        await self.reads(f"driftgate> {command}\n")
        return await self.reads("driftgate> whoami\n")


@pytest.fixture
def newcomer(tmp_path):
    return Newcomer(tmp_path)


@pytest.mark.slow
async def test_from_a_wheel_approving_repairs_the_real_file(tmp_path, newcomer):
    driftgate = wheels.install(tmp_path / "venv", wheels.build_wheel(tmp_path / "dist").as_uri())
    theirs = {
        "DRIFTGATE_DATABASE": f"sqlite:///{newcomer.home}/theirs.db",
        "ANSIBLE_LOG_PATH": f"{newcomer.home}/ansible.log",
    }
    async with newcomer.demo(driftgate, **theirs):
        opening = await newcomer.reads("End the demo.")
        assert "#1 Drift: shop" in opening and "Type approve 1" in opening
        assert "Waiting for review" not in opening and " \n" not in opening
        assert "drift database" not in opening
        (folder,) = newcomer.tmp.iterdir()
        web1, web2, web3 = sorted(folder.glob("servers/*/web.conf"))
        good = web2.read_text()
        assert "tls off" in web1.read_text() and "tls on" in good
        assert "web1/web.conf workers 64; tls off;" in await newcomer.types("look")

        assert "#1 verified" in await newcomer.types("approve 1")
        assert web1.read_text() == good

        assert "needs a working tofu or terraform" in await newcomer.types("drift database")
        assert "#2 Drift: shop" in await newcomer.types("drift all")
        assert "too dangerous" in await newcomer.types("approve 2")
        assert good not in {server.read_text() for server in (web1, web2, web3)}
        ran = await finish(newcomer.process)
    assert ran.code == 0 and "driftgate init" in ran.out
    assert [*newcomer.home.iterdir(), *newcomer.tmp.iterdir()] == []


@pytest.mark.slow
async def test_from_a_git_url_it_also_breaks_glass_on_a_terraform_target(tmp_path, newcomer):
    driftgate = wheels.install(tmp_path / "venv", wheels.git_url(tmp_path / "repository"))
    (newcomer.bin / "terraform").symlink_to(program("terraform"))
    # A version manager's shim, which fails once the demo has moved HOME.
    (newcomer.bin / "tofu").write_text("#!/bin/sh\nexit 1\n")
    (newcomer.bin / "tofu").chmod(0o755)
    folder = newcomer.home / "my shop"
    script = [
        "approve 1",
        "drift database",
        "break-glass 2 --reason upgrade --confirm database",
        "help",
    ]
    async with newcomer.demo(driftgate, "--dir", "my shop"):
        ran = await finish(newcomer.process, "\n".join(script))
    assert ran.code == 0, ran.err
    _, approved, planned, forced, helped = ran.out.split("driftgate> ")
    web1, web2, web3 = (path.read_text() for path in sorted(folder.glob("servers/*/web.conf")))
    assert "#1 verified" in approved and web1 == web2 == web3
    assert "#2 Drift, with a destroy: database" in planned and "Cannot be undone" in planned
    assert "#2 verified" in forced
    assert '"engine_version": 15' in (folder / "terraform" / "terraform.tfstate").read_text()
    assert "unlock" in helped and "drift all" in helped
    assert [*newcomer.home.iterdir(), *newcomer.tmp.iterdir()] == [folder]


async def test_ctrl_c_while_it_builds_leaves_nothing_behind(newcomer):
    async with newcomer.demo(DRIFTGATE):
        await newcomer.process.stderr.readuntil(b"Building")
        assert list(newcomer.tmp.iterdir())
        newcomer.process.send_signal(signal.SIGINT)
        ran = await finish(newcomer.process)
    assert (ran.code, ran.err.count("Traceback")) == (130, 0)
    assert list(newcomer.tmp.iterdir()) == []


async def test_a_folder_that_is_in_use_is_left_alone(tmp_path):
    ran = await cli(tmp_path, "demo", "--dir", ".")
    assert ran.code == 2 and "Give the demo a new folder" in ran.err
    assert list(tmp_path.iterdir()) == [tmp_path / "tmp"]
