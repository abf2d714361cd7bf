"""The promises, which every backend that can change something has to keep in the same way."""

import asyncio
import json
from dataclasses import dataclass

import pytest

from tests.support.argocd import item
from tests.support.cluster import Release
from tests.support.playbooks import Playbook
from tests.support.roots import Root
from tests.support.world import ANA, BOB, team

MARKER = "marker-5e0c-secret"
HOSTILE = "<!channel> @everyone `x` $(touch pwned)"
CONFIG_MAP = """
apiVersion: v1
kind: ConfigMap
metadata: {{name: motd}}
data: {{text: "{text}", api_token: {marker}}}
"""


@dataclass
class Subject:
    """One value that is declared beside a secret, and its real counterpart."""

    target: str
    declare: callable
    edit_by_hand: callable
    read: callable
    # Makes the real thing impossible to look at.
    blind: callable


def terraform(request, folder):
    root = Root(folder / "root")

    def declare(text):
        root.write(
            f'resource "local_file" "motd" {{\nfilename = "motd"\ncontent = "{text}"\n}}\n'
            f'resource "local_sensitive_file" "key" {{\nfilename = "key"\ncontent = "{MARKER}"\n}}'
        )

    def edit():
        for name in ("motd", "key"):
            (root / name).write_text(f"{MARKER}-by-hand")

    return Subject(root.target(), declare, edit, (root / "motd").read_text, lambda: root.write("{"))


def ansible(request, folder):
    playbook = Playbook(folder / "site")

    def declare(text):
        playbook.write(f"db_password: {MARKER}", "group_vars/all/secret.yml")
        task = {"name": "motd", "content": f"{text}\npassword = {{{{ db_password }}}}\n"}
        playbook.play(f"- {json.dumps({'name': 'motd', 'put': task})}")

    def edit():
        playbook.on("web1").write_text(f"edited\npassword = {MARKER}-by-hand\n")

    def read():
        return playbook.on("web1").read_text().partition("\n")[0]

    return Subject(playbook.target(), declare, edit, read, playbook.hosts)


def _in_cluster(kube, target, declare, blind):
    def edit():
        kube.patch("configmap/motd", {"data": {"text": "edited", "api_token": f"{MARKER}-by-hand"}})

    return Subject(target, declare, edit, lambda: kube.get("configmap/motd")["data"]["text"], blind)


def kubernetes(request, folder):
    kube = request.getfixturevalue("kube")
    kube.deploy(CONFIG_MAP.format(text="first", marker=MARKER))

    def declare(text):
        kube.write(CONFIG_MAP.format(text=text, marker=MARKER))

    return _in_cluster(kube, kube.target(), declare, lambda: kube.write(""))


def helm(request, folder):
    kube = request.getfixturevalue("kube")
    release = Release(kube)

    def declare(text):
        release.upgrade(CONFIG_MAP.format(text=text, marker=MARKER), "--force-conflicts")

    return _in_cluster(
        kube, release.target(), declare, lambda: kube.run(release.binary, "uninstall", "shop")
    )


def argocd(request, folder):
    argo = request.getfixturevalue("argo")
    app = argo.add("shop", item("ConfigMap", "motd", data={}))

    def declare(text):
        app.commit(item("ConfigMap", "motd", data={"text": text, "api_token": MARKER}))

    def edit():
        app.live["motd"]["data"] = {"text": "edited", "api_token": f"{MARKER}-by-hand"}

    return Subject(
        argo.target(), declare, edit, lambda: app.live["motd"]["data"]["text"], argo.apps.clear
    )


def plugin(request, folder):
    request.getfixturevalue("example_plugin")
    declared, live = folder / "declared.json", folder / "live.json"
    keys = 'path = "declared.json"\nlive = "live.json"\nshown_keys = ["text"]'
    return Subject(
        f'[targets.network]\nkind = "json-file"\nenvironment = "prod"\n{keys}',
        lambda text: declared.write_text(json.dumps({"text": text, "key": MARKER})),
        lambda: live.write_text(json.dumps({"text": "edited", "key": f"{MARKER}-by-hand"})),
        lambda: json.loads(live.read_text())["text"],
        live.unlink,
    )


@pytest.fixture(params=[terraform, ansible, kubernetes, helm, argocd, plugin])
def subject(request, tmp_path):
    return request.param(request, tmp_path)


async def test_a_backend_keeps_the_promises(subject, make_world, tmp_path, caplog):
    world = await make_world(team(top="verify_waits = []") + subject.target)
    subject.declare("welcome")
    subject.edit_by_hand()
    edited = subject.read()

    # Looking changes nothing, and the same drift is one proposal.
    assert [(await world.scan()).result for _ in range(2)] == ["drifted", "drifted"]
    assert await world.states() == ["pending"] and subject.read() == edited

    # What was reviewed is what runs.
    subject.declare(HOSTILE)
    subject.edit_by_hand()
    assert (await world.approve()).state == "superseded" and subject.read() == edited

    # At most once, and text stays text.
    await asyncio.gather(*(world.say(who, "approve 2") for who in [ANA, BOB] * 3))
    started = [it for each in await asyncio.gather(world.work(), world.work()) for it in each]
    assert started.count(True) == 1 and await world.states() == ["superseded", "verified"]
    assert subject.read() == HOSTILE and HOSTILE in world.chat.said()
    assert not list(tmp_path.rglob("pwned"))
    receipt = (await world.proposal(2)).receipt
    assert set(receipt.steps.values()) == {"done"} and await world.findings() == []

    # Verified means seen.
    subject.blind()
    assert (await world.scan()).result == "error"

    # No secret leaves, and nothing is left behind.
    assert MARKER not in world.chat.said() + world.stored_bytes().decode("latin-1") + caplog.text
    assert list((tmp_path / "tmp").iterdir()) == []
