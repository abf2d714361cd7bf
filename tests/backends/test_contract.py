"""The promises, which every backend that can change something has to keep in the same way.

Real tools are slow, so each backend is taken through one history, and each test reads its record.
"""

import asyncio
import json
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from tests.support.argocd import item
from tests.support.cluster import Release
from tests.support.playbooks import Playbook
from tests.support.roots import Root
from tests.support.units import Layout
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


def terragrunt(request, folder):
    layout = Layout(folder / "infra")
    motd, key = folder / "motd", folder / "key"
    layout.write(
        "modules/files/main.tf",
        f'variable "text" {{}}\nvariable "key" {{}}\n'
        f'resource "local_file" "motd" {{\nfilename = "{motd}"\ncontent = var.text\n}}\n'
        f'resource "local_sensitive_file" "key" {{\nfilename = "{key}"\ncontent = var.key\n}}',
    )

    def declare(text):
        layout.unit("app", f'inputs = {{ text = "{text}", key = "{MARKER}" }}', module="files")

    def edit():
        for file in (motd, key):
            file.write_text(f"{MARKER}-by-hand")

    return Subject(
        layout.target("live/app"), declare, edit, motd.read_text, lambda: layout.unit("app", "{")
    )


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


@pytest.fixture(
    scope="module",
    params=[
        terraform,
        pytest.param(terragrunt, marks=pytest.mark.slow),
        ansible,
        kubernetes,
        helm,
        argocd,
        plugin,
    ],
)
def backend(request):
    """Its scope makes one backend's tests run together, and keeps the record between them."""
    return SimpleNamespace(make_subject=request.param, tried=False, record=None)


@pytest.fixture
def subject(backend, request, tmp_path):
    return backend.make_subject(request, tmp_path)


@pytest.fixture
async def history(subject, make_world, tmp_path, caplog):
    """Drift, a stale approval, a fix, and a target that can't be seen: the facts after each."""
    world = await make_world(team(top="verify_waits = []") + subject.target)

    async def facts(**more):
        return SimpleNamespace(value=subject.read(), states=await world.states(), **more)

    record = SimpleNamespace()
    subject.declare("welcome")
    subject.edit_by_hand()
    record.edited = subject.read()
    record.scanned_twice = await facts(results=[(await world.scan()).result for _ in range(2)])

    subject.declare(HOSTILE)
    subject.edit_by_hand()
    record.approved_stale = await facts(state=(await world.approve()).state)

    await asyncio.gather(*(world.say(who, "approve 2") for who in [ANA, BOB] * 3))
    rounds = await asyncio.gather(world.work(), world.work())
    record.fixed = await facts(
        started=[started for each in rounds for started in each],
        receipt=(await world.proposal(2)).receipt,
        findings=await world.findings(),
        said=world.chat.said(),
        pwned=list(tmp_path.rglob("pwned")),
    )

    subject.blind()
    record.blind_scan = (await world.scan()).result

    record.outputs = {
        "chat": world.chat.said(),
        "database": world.stored_bytes().decode("latin-1"),
        "log": caplog.text,
    }
    record.temporary_files = list((tmp_path / "tmp").iterdir())
    return record


@pytest.fixture
def record(backend, request):
    if not backend.tried:
        backend.tried = True
        backend.record = request.getfixturevalue("history")
    assert backend.record, "The history broke off. This backend's first test says why."
    return backend.record


def test_a_scan_finds_a_change_made_by_hand(record):
    assert record.scanned_twice.results == ["drifted", "drifted"]


def test_a_scan_changes_nothing(record):
    assert record.scanned_twice.value == record.edited


def test_the_same_drift_is_one_proposal(record):
    assert record.scanned_twice.states == ["pending"]


def test_a_changed_plan_is_never_applied(record):
    assert record.approved_stale.state == "superseded"
    assert record.approved_stale.value == record.edited


def test_many_clicks_and_two_workers_make_one_run(record):
    assert record.fixed.started.count(True) == 1


def test_an_approved_fix_is_applied_and_verified(record):
    assert record.fixed.value == HOSTILE
    assert record.fixed.states == ["superseded", "verified"]


def test_a_verified_fix_closes_its_findings(record):
    assert record.fixed.findings == []


def test_the_receipt_has_each_step_as_done(record):
    assert set(record.fixed.receipt.steps.values()) == {"done"}


def test_text_stays_text(record):
    assert HOSTILE in record.fixed.said
    assert record.fixed.pwned == []


def test_a_target_that_cannot_be_seen_is_never_clean(record):
    assert record.blind_scan == "error"


def test_no_secret_leaves(record):
    assert [name for name, text in record.outputs.items() if MARKER in text] == []


def test_no_temporary_file_is_left_behind(record):
    assert record.temporary_files == []
