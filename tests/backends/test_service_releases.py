"""Deploys of a real HTTP service. Each takes several runs of Ansible, so the tests are long."""

import hashlib
import json
import subprocess
from unittest.mock import Mock

import pytest

from driftgate_adapters.backends.service.source import pack
from driftgate_core.errors import BackendError
from driftgate_core.messages.card import card
from driftgate_core.model.catalog import Order
from tests.support.fakes import words
from tests.support.processes import free_port
from tests.support.site import Site, approved, carried_out, propose
from tests.support.sshd import open_sshd
from tests.support.world import OLGA

SECRETS = {"API_KEY": 'k3y-it\'s-$HOME-"SECRET"\nline {{ two }}', "MODE": "fast"}


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as made:
        yield made


async def deploy(world, ref="main", settle=False):
    """By the backend alone, which is two runs fewer than an approval."""
    async with world.session() as session:
        prepared = await session.prepare(Order("deploy", {"ref": ref}))
        await prepared.apply(Mock())
        if settle:
            await prepared.verify()


def plant(root, *names):
    """Releases as earlier deploys left them. The last is live."""
    for previous, name in zip((None, *names), names, strict=False):
        (root / "releases" / name).mkdir(parents=True)
        record = {"commit": name[-1] * 40, "subject": "", "sha256": "", "recipe": ""}
        record |= {"served": True, "previous": previous}
        (root / "releases" / f"{name}.json").write_text(json.dumps(record))
    (root / "current").symlink_to(root / "releases" / names[-1])


@pytest.mark.slow
async def test_over_ssh_a_release_goes_live_and_a_bad_one_rolls_itself_back(
    tmp_path, make_world, stack
):
    sshd = await stack.enter_async_context(open_sshd(tmp_path / "sshd"))
    site = stack.enter_context(Site(tmp_path, ("web1", "web2"), sshd.variables()))
    (tmp_path / "secrets.json").write_text(json.dumps(SECRETS))
    world = await make_world(
        site.config('env_command = ["cat", "secrets.json"]\nenv_file = ".env"')
    )
    first = site.commit("one")
    proposal = await propose(world, "deploy network ref=main")
    site.commit("bad", "Break <!channel> everything")

    done = await approved(world, proposal)
    assert site.serving() == ["one", "one"] and sshd.logins
    (release,) = site.releases()
    assert site.releases("web2") == [release] and release.endswith(first[:9])
    assert "built with []" in done.receipt.output and "sha256 " in done.receipt.output
    env = site.root() / "current/.env"
    assert env.stat().st_mode & 0o777 == 0o600
    sourced = ["sh", "-c", '. "$0"; printf %s "$API_KEY"', env]
    assert subprocess.check_output(sourced, text=True) == SECRETS["API_KEY"]  # noqa: ASYNC221
    assert "with .env: API_KEY, MODE" in done.plan.addresses[1]

    untouched = site.pid("web2")
    bad = await carried_out(world, "deploy network ref=main", "unverified")
    assert bad.plan.script.preface[0] == f"1 commit since {first[:9]}:"
    assert "Break <!channel> everything (Test)" in bad.plan.script.preface[1]
    assert site.serving() == ["one", "one"] and site.pid("web2") == untouched
    assert site.releases() == site.releases("web2") == [release]
    shown = words(card(bad, world.ctx.estate))
    assert "Rolled back deploy" in shown and "HTTP Error 500" in shown
    assert "home working → working" in shown and bad.receipt.inverse is None
    assert b"k3y-it" not in world.stored_bytes() and "k3y-it" not in world.chat.said()


@pytest.mark.slow
async def test_rollback_restart_and_retention(site, make_world):
    world = await make_world(site.config("keep = 2"))
    commits = ["a" * 40, site.commit("two"), site.commit("three")]
    plant(site.root(), "20250101-000000-a")
    for commit in commits[1:]:
        await deploy(world, commit[:8], settle=commit == commits[-1])
    kept = site.releases()
    assert [name[-9:] for name in kept] == [it[:9] for it in commits[1:]]

    gone = await world.say(OLGA, f"run rollback network release={commits[0][:7]}")
    assert f"These are retained: {kept[0]}." in str(gone.refusal)
    back = await carried_out(world, "rollback network")
    assert site.serving() == ["two"] and back.receipt.snapshot == {"web1": f"release: {kept[1]}"}
    (listed,) = (await world.ok(OLGA, "inventory")).data["targets"]
    (host,) = listed["hosts"]
    assert (host["name"], host["commit"], host["retained"]) == ("web1", commits[1], (kept[1],))
    assert f"switch to {kept[1]}" in (await propose(world, f"revert {back.id}")).plan.addresses[0]

    was = site.pid()
    assert (await propose(world, "restart network")).state == "verified"
    assert site.pid() != was and site.serving() == ["two"]


async def test_a_rollback_goes_by_commit_where_hosts_name_it_differently(
    tmp_path, make_world, stack
):
    site = stack.enter_context(Site(tmp_path, ("web1", "web2", "web3")))
    names = {"web1": "20250101-000000-a", "web2": "20250102-000000-a", "web3": None}
    for host, old in names.items():
        plant(site.root(host), *filter(None, (old, "20250103-000000-b")))
    plan = (await propose(await make_world(site.config()), "rollback network")).plan
    assert [it.split(",")[0] for it in plan.addresses] == [
        f"1. web1: switch to {names['web1']}",
        f"2. web2: switch to {names['web2']}",
    ]
    assert "don't have that release: web3" in plan.caution


@pytest.mark.slow
async def test_the_targets_checks_roll_back_what_the_host_thinks_is_ready(site, make_world):
    world = await make_world(site.config())
    site.commit("one")
    await deploy(world)
    assert await world.refused(OLGA, "run deploy network ref=origin/main") == "nothing_to_fix"
    site.git("checkout", "--orphan", "other")
    site.commit("bad at /home")
    bad = await carried_out(world, "deploy network ref=other", "unverified")
    assert "It takes back 1 commit" in bad.plan.caution
    assert "home is down: HTTP 500" in bad.receipt.error and bad.receipt.undone
    assert site.serving() == ["one"]


@pytest.mark.slow
async def test_a_first_release_that_fails_has_nowhere_to_go_back_to(site, make_world):
    world = await make_world(site.config())
    site.commit("bad at /home")
    ended = await carried_out(world, "deploy network ref=main", "unverified")
    assert "home is down" in ended.receipt.error and not ended.receipt.undone


async def test_a_failed_build_touches_no_host(site, make_world):
    world = await make_world(site.config())
    (site.repository / "app.py").unlink()
    site.commit("one")
    with pytest.raises(BackendError, match=r"(?s)The build exited with 1.*app\.py"):
        await deploy(world)
    assert not site.root().exists()


async def test_refs_that_name_no_single_commit(site, make_world):
    world = await make_world(site.config())
    site.git("tag", "v1", site.commit("one"))
    site.git("branch", "v1", site.commit("two"))
    for ref, why in (("v1", "more than one commit"), ("nope", "no branch, tag or commit")):
        assert why in str((await world.say(OLGA, f"run deploy network ref={ref}")).refusal)
    for ref in ("--upload-pack=x", "main;ls", "{{x}}", "main~1"):
        assert await world.refused(OLGA, f"run deploy network 'ref={ref}'") == "bad_parameter"


@pytest.mark.slow
async def test_a_dead_host_stops_a_deploy_but_not_a_units_restart(tmp_path, make_world, stack):
    site = stack.enter_context(Site(tmp_path, ("web1", "web2")))
    site.commit("one")
    sshd = await stack.enter_async_context(open_sshd(tmp_path / "sshd"))
    # No systemd runs here, so this stands in for its client.
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/systemctl").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/asked\n')
    (tmp_path / "bin/systemctl").chmod(0o755)
    variables = {"web1": {"ansible_become": False}, "web2": sshd.variables(free_port())}
    site.ansible.hosts("web1", "web2", groups={"web": list(variables)}, variables=variables)
    lines = [it for it in site.config().splitlines() if not it.startswith(("restart", "ready"))]
    unit = f'unit = "api.service"\nenv.PATH = "{tmp_path}/bin:/usr/bin:/bin"'
    world = await make_world("\n".join([*lines, unit]))

    assert "web2: unreachable" in str(
        (await world.say(OLGA, "run deploy network ref=main")).refusal
    )
    restart = await propose(world, "restart network")
    assert restart.state == "pending" and "web2" in restart.plan.caution
    ended = await approved(world, restart, "unverified")
    assert (tmp_path / "asked").read_text() == "restart api.service\n"
    assert "home is down" in ended.receipt.error


def test_the_same_files_make_the_same_artifact(tmp_path):
    hashes = set()
    for name, mode in (("a", 0o600), ("b", 0o664)):
        (tmp_path / name / ".git").mkdir(parents=True)
        (tmp_path / name / ".git" / name).touch()
        (tmp_path / name / "file").touch(mode)
        pack(tmp_path / name, tmp_path / f"{name}.tar.gz", 1)
        hashes.add(hashlib.sha256((tmp_path / f"{name}.tar.gz").read_bytes()).digest())
    assert len(hashes) == 1
