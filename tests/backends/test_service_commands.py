"""The commands that a deploy runs on its hosts: `host_build`, `pre_deploy` and `ready_command`."""

import json

import pytest

from tests.support.site import Site, carried_out

SECRET = "k3y-it's-SECRET"
KEYS = """
env_command = ["cat", "secrets.json"]
env_file = ".env"
host_build = ["sh", "-c", "pwd -P > built-in"]
pre_deploy = ["sh", "-c", '''
echo "$(cat VERSION) while $(cat ../../current/VERSION) with $API_KEY" | tee -a {{ home }}/migrated
test -f built-in && ! grep -q unmigratable VERSION''']
ready_command = ["grep", "-qv", "bad", "VERSION"]
"""


@pytest.mark.slow
@pytest.mark.timeout(900)
async def test_a_worker_is_built_migrated_once_and_checked(tmp_path, make_world, stack):
    site = stack.enter_context(Site(tmp_path, ("web1", "web2")))
    site.start("one")
    (tmp_path / "secrets.json").write_text(json.dumps({"API_KEY": SECRET}))
    lines = [it for it in site.config().splitlines() if not it.startswith(("ready", "checks"))]
    world = await make_world("\n".join([*lines, KEYS]))

    site.commit("unmigratable")
    pids = site.pid("web1"), site.pid("web2")
    failed = await carried_out(world, "deploy network ref=main", "failed")
    assert "web1: the command exited with 1. unmigratable while one" in failed.receipt.error
    assert failed.plan.addresses[3].startswith("4. web1: run once, before any switch: sh -c")
    assert site.serving() == ["one", "one"] and (site.pid("web1"), site.pid("web2")) == pids
    for host in site.ports:
        release = site.root(host) / "releases" / site.releases(host)[-1]
        assert (release / "built-in").read_text().strip() == str(release.resolve())

    site.commit("bad")
    bad = await carried_out(world, "deploy network ref=main", "unverified")
    assert "ready_command exited with 1" in bad.receipt.error and bad.receipt.undone
    assert site.serving() == ["one", "one"] and "bad while one with " in bad.receipt.output
    assert site.ansible.on("web1", "migrated").read_text().splitlines() == [
        f"{version} while one with {SECRET}" for version in ("unmigratable", "bad")
    ]
    assert not site.ansible.on("web2", "migrated").exists()
    assert b"k3y-it" not in world.stored_bytes() and "k3y-it" not in world.chat.said()
