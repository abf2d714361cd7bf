"""`add-server` and `add-ssh-key`, with the real Ansible as the judge."""

import subprocess

import pytest

from tests.support.playbooks import Playbook
from tests.support.programs import program
from tests.support.repository import Repository
from tests.support.world import OLGA, team

INI = "[web]\nweb1 ansible_host=192.0.2.1\n\n# The databases.\n[db]\ndb1\n"
YAML = "all:\n  children:\n    web:\n      hosts:\n        web1: # first\n    db:\n"
KEYS = "# Who may log in.\nkeys:\n  - ssh-ed25519 AAAA old # leaves in May\nother: 1\n"


@pytest.fixture
def site(tmp_path, make_world):
    async def make(name="hosts.ini", inventory=INI):
        repository, playbook = (
            Repository(tmp_path / "repo"),
            Playbook(tmp_path / "repo/site").play(),
        )
        repository.commit({f"site/{name}": inventory, "site/keys.yml": KEYS})
        keys = 'ssh_keys = { file = "keys.yml", variable = "keys" }'
        world = await make_world(team() + playbook.target(extra=keys).replace("hosts.json", name))
        return world, repository

    return make


@pytest.mark.parametrize(
    ("name", "before", "old", "added"),
    [
        ("hosts.ini", INI, "192.0.2.1\n", "web2 ansible_host=192.0.2.2 ansible_port=2222\n"),
        (
            "hosts.yml",
            YAML,
            "# first\n",
            "        web2:\n          ansible_host: 192.0.2.2\n          ansible_port: 2222\n",
        ),
    ],
    ids=["ini", "yaml"],
)
async def test_a_server_joins_its_group(site, name, before, old, added):
    world, repository = await site(name, before)
    reply = await world.ok(OLGA, "add-server network WEB2 192.0.2.2 --group web --port 2222")
    repository.apply(reply.file.text)
    assert (repository.path / "site" / name).read_text() == before.replace(old, old + added)
    assert reply.data["patch"]["proved"]


async def test_a_server_that_is_wrong_or_known_is_refused(site):
    world, _ = await site()
    for words in ("web2 192.0.2.256", "web2 'a b=c'", "{{x}} a", "a a --user $(x)", "a a --port 0"):
        assert await world.refused(OLGA, f"add-server network {words}") == "bad_parameter"
    for words, why in (
        ("web9 192.0.2.1", "already has web1"),
        ("a a --group wbe", "It has: web, db"),
        ("a a", "--group: web, db, all"),
    ):
        assert why in str((await world.say(OLGA, f"add-server network {words}")).refusal)


async def test_only_a_whole_public_key_is_added_and_only_once(site, tmp_path):
    world, repository = await site()
    make = [
        program("ssh-keygen"),
        "-q",
        "-t",
        "ed25519",
        "-N",
        "",
        "-C",
        "ana@laptop",
        "-f",
        tmp_path / "key",
    ]
    subprocess.run(make, check=True)  # noqa: ASYNC221
    key, private = (tmp_path / "key.pub").read_text().strip(), (tmp_path / "key").read_text()
    for wrong in (private, key[:60], f'command="x" {key}', key + " {{ x }}"):
        assert (await world.say(OLGA, f"add-ssh-key network {wrong}")).refusal
    assert private.split()[5].encode() not in world.stored_bytes()

    repository.apply((await world.ok(OLGA, f"add-ssh-key network {key}")).file.text)
    assert (repository.path / "site/keys.yml").read_text() == KEYS.replace(
        "May\n", f"May\n  - {key}\n"
    )
    assert "has it already" in str((await world.say(OLGA, f"add-ssh-key network {key}")).refusal)
