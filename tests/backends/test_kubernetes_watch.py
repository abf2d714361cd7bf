"""`watch = true`, on a real API server."""

import asyncio
import base64
import json
import sys

import pytest

from driftgate_adapters.backends.kubernetes.cluster import Cluster, Denied, connect
from driftgate_adapters.backends.kubernetes.kubectl import Kubectl
from driftgate_adapters.backends.kubernetes.streams import Follower, Stream
from driftgate_bot.server.watches import Watches
from driftgate_core.errors import BackendError
from tests.support.cluster import WEB, Kube, Release, control_plane
from tests.support.processes import SOCKET_MODE, eventually, logged, server
from tests.support.watching import watching
from tests.support.world import ANA, fixed, team

pytestmark = pytest.mark.slow
WATCH = "watch = true"
SETTINGS = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: blue}}"
SECRET = "\n---\n{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {url: first-one}}"
# Its events follow those of `web` on one stream, so a test knows when those have been judged.
MARKER = """
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: marker}
spec:
  replicas: 0
  selector: {matchLabels: {app: marker}}
  template:
    metadata: {labels: {app: marker}}
    spec: {containers: [{name: marker, image: marker}]}
"""
GADGETS = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.NAME.example.com}
spec:
  group: NAME.example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
"""


@pytest.fixture(autouse=True)
def _quick_rounds(monkeypatch):
    monkeypatch.setattr("driftgate_adapters.backends.kubernetes.watch._ROUND_SECONDS", 0.1)


async def test_kubectl_edit_becomes_a_card_and_a_verified_fix(kube, slack, tmp_path, monkeypatch):
    kube.deploy(WEB + SECRET)
    top = f'slack.api_url = "{slack.url}/api/"'
    (tmp_path / "driftgate.toml").write_text(team(top=top) + kube.target(extra=WATCH))
    editor = tmp_path / "editor.py"
    editor.write_text(
        "import pathlib, sys\n"
        "file = pathlib.Path(sys.argv[1])\n"
        "file.write_text(file.read_text().replace('image: shop:1', 'image: shop:9'))\n"
    )
    monkeypatch.setenv("KUBE_EDITOR", f"{sys.executable} {editor}")
    async with server(tmp_path, SOCKET_MODE):
        await logged(tmp_path, "following the objects of network")
        kube("edit deployment/web")
        card = await slack.card("#1 Drift: network (prod)")
        assert "Changed with kubectl edit" in card.text
        await slack.click("UANA", card, "Approve")
        await slack.until(lambda: "#1 verified" in slack.thread_text(card))
        assert kube.container()["image"] == "shop:1"
        kube.patch("secret/db", {"stringData": {"url": "second-one"}})
        await slack.card("#2 Drift: network (prod)")
    kube("delete configmap/settings")
    async with server(tmp_path, SOCKET_MODE):
        await slack.card("configmap/settings")
    files = [tmp_path / "serve.log", *tmp_path.rglob("*.db*")]
    kept = b"".join(file.read_bytes() for file in files)
    assert b"secret/db" in kept
    for value in (b"first-one", b"second-one"):
        assert value not in kept and base64.b64encode(value) not in kept


async def test_controllers_and_our_own_fix_start_nothing(kube, watch_cluster):
    kube.deploy(WEB + MARKER)
    kube("set env deployment/web DEBUG=1")
    world = await watch_cluster(f"{WATCH}\nignore = ['deployment/web metadata.labels.team']")
    await world.scan()
    async with watching(world) as watch:
        await watch.following()
        # It only removes a field, so no manager is recorded. A rollout's status updates follow.
        await fixed(world)
        controller = "--field-manager=kube-controller-manager"
        scale = ("--subresource=scale", "--type=merge", controller)
        kube.patch("deployment/web", {"spec": {"replicas": 3}}, *scale)
        kube.patch("deployment/web", {"status": {"collisionCount": 4}}, "--subresource=status")
        for note in ("beat=1", "beat=2", "beat-"):
            kube("annotate --overwrite --field-manager=some-operator deployment/web", note)
        kube("label deployment/web team=shop")
        kube("create deployment other --image=other --replicas=0")
        kube("label deployment/marker step=1")
        assert await watch.addresses_until("deployment/marker") == ["deployment/marker"]

        # A name hides neither an unsafe change, nor a write that driftgate didn't make.
        kube.patch(
            "deployment/web", {"spec": {"template": {"spec": {"hostPID": True}}}}, controller
        )
        await watch.until("deployment/web")
        kube("label --field-manager=driftgate deployment/web step=2")
        await watch.until("deployment/web")


async def test_a_removal_has_an_author_only_if_its_own_write_was_recorded(kube, watch_cluster):
    kube.deploy(SETTINGS.replace("colour: blue", "colour: blue, size: big, shape: round"))
    world = await watch_cluster(WATCH)
    await world.scan()
    async with watching(world) as watch:
        await watch.following()
        large = json.dumps({"data": {"colour": None, "new": "x" * 900_000}})
        kube("patch configmap/settings --patch-file=/dev/stdin", given=large)
        (notice,) = await watch.until("configmap/settings")
        assert (notice.edit.actor, notice.edit.via) == ("kubectl-patch", "cli")
        kube.patch("configmap/settings", {"data": {"size": None}}, "--field-manager=script")
        (notice,) = await watch.until("configmap/settings")
        assert notice.edit is None
        kube("delete configmap/settings")
        (notice,) = await watch.until("configmap/settings")
        assert notice.edit is None


async def test_new_objects_and_kinds_are_followed(kube, watch_cluster):
    kube.deploy(SETTINGS)
    world = await watch_cluster(WATCH)
    async with watching(world) as watch:
        await watch.until("")
        group = f"{kube.name}.example.com"
        gadget = f"{{apiVersion: {group}/v1, kind: Gadget, metadata: {{name: one}}}}"
        kube.write(gadget, "gadget.yaml")
        await world.scan()
        await watch.following()
        kube.create(GADGETS.replace("NAME", kube.name))
        kube(f"wait --for=condition=Established crd/gadgets.{group}")
        kube.create(gadget)
        await watch.until(f"gadget.{group}/one")
        kube(f"delete crd/gadgets.{group}")
        await watch.until(f"gadget.{group}/one")


async def test_a_missing_permission_is_named_and_scans_go_on(kube, plane, watch_cluster, caplog):
    kube.deploy(SETTINGS + SECRET)
    kube("create role scan --verb=get,list,patch,create --resource=configmaps")
    kube("create role db --verb=get,list,patch,watch --resource=secrets --resource-name=db")
    kube("create role watch --verb=watch --resource=configmaps")
    for role in ("scan", "db"):
        kube(f"create rolebinding {role} --role={role} --user=limited")
    world = await watch_cluster(f'{WATCH}\nkubeconfig = "{plane.config_for("limited")}"')
    settings, provisions = world.app.config.file.targets["network"], world.app.provisions["network"]
    missing = f"may not list and watch ConfigMap objects in {kube.name}. Give"
    with pytest.raises(BackendError, match=missing):
        await settings.checkup(provisions)
    assert (await world.scan()).result == "clean"

    async def problem():
        return (await world.ok(ANA, "status")).data["watch_problems"].get("network")

    async def mended():
        return await problem() is None

    watches = Watches(lambda: world.ctx)
    try:
        await watches.round(world.ctx)
        assert missing in await eventually(problem)
        assert (await world.scan()).result == "clean"
        kube("create rolebinding watch --role=watch --user=limited")
        await eventually(mended)
    finally:
        await watches.close()
    assert caplog.text.count(missing) == 1
    assert "Kubernetes" in await settings.checkup(provisions)


async def test_a_release_is_followed_through_an_upgrade(kube, watch_cluster):
    release = Release(kube).upgrade(SETTINGS)
    world = await watch_cluster(WATCH, release.target)
    await world.app.config.file.targets["network"].checkup(world.app.provisions["network"])
    await world.scan()
    async with watching(world) as watch:
        await watch.following()
        record = "secret/sh.helm.release.v1.shop.v1"
        kube(f"label --overwrite {record} status=pending-upgrade")
        kube.patch("configmap/settings", {"data": {"colour": "red"}})
        await watch.following()
        assert watch.notices == []
        kube(f"label --overwrite {record} status=deployed")
        await watch.until("configmap/settings")
        (edit,) = (await world.scan()).survey.edits["configmap/settings"]
        assert edit.actor == "kubectl-patch"
        kube.patch("configmap/settings", {"data": {"colour": "blue"}}, "--field-manager=helm")
        await watch.until("configmap/settings")

        await watch.following()
        release.upgrade(SETTINGS + SECRET)
        await watch.until("")
        assert (await world.scan()).result == "clean"
        await watch.until("")
        await watch.following()
        kube("delete secret/db")
        await watch.until("secret/db")


async def test_a_stuck_release_does_not_silence_its_watch(kube, watch_cluster):
    release = Release(kube).upgrade(SETTINGS)
    world = await watch_cluster(f'{WATCH}\nstuck_after = "1s"', release.target)
    await world.scan()
    async with watching(world) as watch:
        await watch.following()
        kube("label --overwrite secret/sh.helm.release.v1.shop.v1 status=pending-upgrade")
        kube.patch("configmap/settings", {"data": {"colour": "red"}})
        await watch.until("configmap/settings")
    (edit,) = (await world.scan()).survey.edits["configmap/settings"]
    assert edit.actor == "kubectl-patch"


class Colours(list):
    """The colour in each listing of a stream."""

    def listed(self, items):
        self.append(items[0]["data"]["colour"])

    def written(self, item, *, deleted):
        pass


@pytest.fixture
def own_cluster(tmp_path, monkeypatch):
    """A control plane that no other test uses, since its API server gets killed."""
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "plane").mkdir()
    with control_plane(tmp_path / "plane") as plane:
        kube = Kube(plane, tmp_path / "manifests")
        kube(f"create namespace {kube.name}")
        yield kube.deploy(SETTINGS)


@pytest.mark.timeout(400)
async def test_an_edit_is_seen_across_a_restart_an_expired_token_and_a_410(
    own_cluster, make_world, tmp_path, stack
):
    kube, plane, login = own_cluster, own_cluster.plane, tmp_path / "login"
    kube("create rolebinding bot --clusterrole=cluster-admin --user=limited")
    login.write_text(f"KUBECONFIG={plane.config_for('limited')}")
    extra = f'{WATCH}\n# The kubeconfig comes from here.\nenv_command = ["cat", "{login}"]'
    world = await make_world(team() + kube.target(extra=extra) + kube.target("admin"))
    assert (await world.scan()).result == "clean"
    watch = await stack.enter_async_context(watching(world))
    await watch.following()

    # This one has listed, and begins to watch only after the restart.
    admin = Kubectl(world.app.config.file.targets["admin"], world.app.provisions["admin"])
    cluster, colours = await stack.enter_async_context(connect(admin)), Colours()
    restarted, refusals = asyncio.Event(), []

    async def late_watch(*args, **query):
        await restarted.wait()
        try:
            async for event in Cluster.watch(cluster, *args, **query):
                yield event
        except Denied as denied:
            refusals.append(denied.status)
            raise

    cluster.watch = late_watch
    stream = Stream("v1", "ConfigMap", kube.name, "settings")
    following = asyncio.create_task(Follower(cluster, stream, colours).run())
    stack.callback(following.cancel)
    await eventually(lambda: colours)
    kube("create configmap unrelated")

    def restart():
        with plane.down():
            tokens = plane.folder / "tokens"
            tokens.write_text(tokens.read_text().replace("limited-token", "renewed-token"))

    await asyncio.to_thread(restart)
    kube.patch("configmap/settings", {"data": {"colour": "red"}})
    restarted.set()
    await eventually(lambda: colours == ["blue", "red"])
    assert refusals == [410]

    await eventually(lambda: "Unauthorized" in str(watch.problems))
    assert watch.notices == []
    login.write_text(f"KUBECONFIG={plane.config_for('renewed')}")
    assert await watch.addresses_until("configmap/settings") == ["configmap/settings"]
    await watch.following()
    kube("delete configmap/settings")
    await watch.until("configmap/settings")
