"""A tool that a signal kills is reported with the signal, and gives no result."""

import asyncio
import os
import signal
from datetime import timedelta
from pathlib import Path

import pytest

from driftgate_adapters.git.program import Git
from driftgate_adapters.process import runner
from driftgate_adapters.process.signals import Killed
from driftgate_core.redaction import Redactor
from tests.support.alerting import alerting
from tests.support.cluster import Release
from tests.support.programs import program
from tests.support.roots import MOTD
from tests.support.units import Layout
from tests.support.world import team

SAID = "was killed by SIGKILL. It may have run out of memory"
CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\n"


def shell(folder, script):
    limit = timedelta(minutes=1)
    return runner.run(["sh", "-c", script], cwd=folder, env=os.environ, timeout=limit)


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def dying(folder, real, word):
    """The real program, killed once it has done all the work of a call that has this word."""
    dies = f'case " $* " in *" {word} "*) "{real}" "$@"; kill -9 $$;; esac'
    return script(folder / "bin" / Path(real).name, f'{dies}\nexec "{real}" "$@"')


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("kill -KILL $$", f"^sh {SAID}"),
        ("kill -HUP $$", "^sh was killed by SIGHUP. It crashed"),
        ("sh -c 'kill -KILL $$'; exit $?", f"^sh exited with 137, so what it ran {SAID}"),
        ("kill -KILL $PPID", f"^The process that supervises sh {SAID}"),
    ],
)
async def test_the_signal_is_named(tmp_path, command, said):
    with pytest.raises(Killed, match=said):
        await shell(tmp_path, command)


@pytest.mark.parametrize("code", [128, 129, 255])
async def test_a_high_exit_code_is_no_signal(tmp_path, code):
    assert (await shell(tmp_path, f"exit {code}")).code == code


async def test_a_killed_git_has_not_found_nothing(tmp_path):
    script(tmp_path / "git", "kill -9 $$")
    git = Git({"PATH": str(tmp_path)}, Redactor(), timedelta(minutes=1))
    with pytest.raises(Killed, match=f"git {SAID}"):
        await git.attempt("grep", "x", cwd=tmp_path)


async def test_env_command(watch):
    world = await watch('env_command = ["sh", "-c", "echo A=1; kill -9 $$"]')
    assert f"sh {SAID}" in (await world.scan()).error


async def test_a_step_keeps_its_last_words_without_their_secrets(make_world):
    runbook = """
env = { API_TOKEN = "hunter2-hunter2" }
[runbooks.trim]
description = "Trim"
targets = ["api"]
reversibility = "lossless"
impact = "one"
steps = [{ name = "Trim", run = ["sh", "-c", "echo using $API_TOKEN; kill -9 $$"] }]
"""
    run = await (await alerting(make_world, runbook)).run("run trim api")
    assert run.state == "failed" and f"sh {SAID}" in run.receipt.error
    assert "using" in run.receipt.error and "hunter2" not in run.receipt.error


@pytest.mark.slow
@pytest.mark.parametrize("word", ["init", "plan", "show", "apply"])
async def test_terraform(watch, root, tmp_path, word):
    root.write(MOTD).binary = dying(tmp_path, root.binary, word)
    world = await watch()
    error = (await world.scan()).error
    if word == "apply":
        run = await world.approve()
        assert run.state == "failed"
        error = run.receipt.error
    assert f"{root.binary.name} {SAID}" in error


@pytest.mark.slow
@pytest.mark.parametrize("word", ["init", "plan"])
async def test_terragrunt_even_if_the_unit_ignores_errors(make_world, tmp_path, word):
    layout = Layout(tmp_path / "infra")
    ignore = 'errors {\nignore "all" {\nignorable_errors = [".*"]\n}\n}'
    layout.unit("app", f"inputs = {{ value = 1 }}\n{ignore}")
    layout.binary = dying(tmp_path, layout.binary, word)
    world = await make_world(team() + layout.target("live/app"))
    assert f"tofu {SAID}" in (await world.scan()).error


@pytest.mark.slow
async def test_a_killed_kubectl_is_not_a_broken_manifest(watch_cluster, kube, tmp_path):
    kube.write(CONFIG_MAP, "web.yaml")
    real = str(program("kubectl"))
    fake = str(dying(tmp_path, real, "--local"))
    world = await watch_cluster(target=lambda extra: kube.target(extra=extra).replace(real, fake))
    assert (await world.scan()).error.startswith(f"kubectl {SAID}")


@pytest.mark.slow
async def test_a_killed_proxy_is_not_a_silent_cluster(watch_cluster, kube, tmp_path):
    kube.write(CONFIG_MAP, "web.yaml")
    real, pid = str(program("kubectl")), tmp_path / "pid"
    notes = f'case " $* " in *" proxy "*) echo $$ > {pid};; esac\nexec "{real}" "$@"'
    fake = str(script(tmp_path / "bin/kubectl", notes))
    world = await watch_cluster(target=lambda extra: kube.target(extra=extra).replace(real, fake))
    async with world.session() as session:
        await session.survey()
        os.kill(int(await asyncio.to_thread(pid.read_text)), signal.SIGKILL)
        with pytest.raises(Killed, match=f"kubectl {SAID}"):
            await session.survey()


@pytest.mark.slow
async def test_helm(watch_cluster, kube, tmp_path):
    release = Release(kube).upgrade(CONFIG_MAP)
    release.binary = dying(tmp_path, release.binary, "get")
    world = await watch_cluster(target=release.target)
    assert f"helm {SAID}" in (await world.scan()).error
