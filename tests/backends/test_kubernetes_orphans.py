"""Objects that were removed from the manifests and are still in the cluster."""

import pytest

from driftgate_adapters.backends.kubernetes import watched
from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from tests.support.cluster import WEB, Kube, wait_for
from tests.support.manifests import MARKER, SECRET
from tests.support.repository import Repository
from tests.support.world import ANA, OLGA, fixed, unseen

pytestmark = pytest.mark.slow

DEPLOYMENT, SETTINGS, SERVICE = WEB.split("---")
CLAIM = """
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: files}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"""
DEFINITION = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: crates.GROUP}
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: Crate, plural: crates}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
"""


def plain(name, kind="ConfigMap", version="v1", more=""):
    return f"apiVersion: {version}\nkind: {kind}\nmetadata: {{name: {name}{more}}}\n"


def joined(*manifests):
    return "\n---\n".join(manifests)


async def notes(world, target="network"):
    await world.scan(target)
    return {each.address: each.subject.note for each in await world.findings()}


async def pending(world):
    return (await world.proposals())[-1]


async def test_an_orphan_is_deleted_and_a_revert_brings_it_back(kube, watch_cluster):
    kube.deploy()
    world = await watch_cluster("watch = true")
    await world.scan()
    kube.write(DEPLOYMENT)
    plan = (await world.scan()).survey.plan
    assert plan.addresses == ["service/web", "configmap/settings"]
    assert plan.envelope == Envelope(Reversibility.RECOVERABLE, Impact.SERVICE)
    assert "STILL USING" in "".join(plan.tree) and plan.needs_reading
    memos = await world.app.provisions["network"].memory.recall()
    assert {ref.kind for ref in watched.objects(memos)} == {"Deployment", "Service", "ConfigMap"}

    assert "Restore its manifest" in str((await world.say(ANA, "accept network")).refusal)
    labels = [button.label for button in (await world.ok(ANA, "show 1")).message.buttons]
    assert "Approve" in labels and "Accept into code" not in labels
    await fixed(world)
    assert not kube("get service,configmap -oname") and not await world.findings()
    await world.run("revert 1")
    await fixed(world, 2)
    assert kube.get("configmap/settings")["data"] == {"colour": "blue"} and kube.get("service/web")
    assert (await world.scan()).result == "clean"


async def test_what_others_own_or_want_kept_is_no_orphan(kube, watch_cluster):
    names = "owned helm argo flux applied again kept unpruned ignored dismissed back gone ours"
    kube.deploy(joined(SETTINGS, *map(plain, names.split()), plain("default", "ServiceAccount")))
    world = await watch_cluster('ignore = ["configmap/ignored"]')
    await world.scan()
    kube.write(SETTINGS)
    assert len(await notes(world)) == len(names.split()) - 1

    uid = kube.get("configmap/settings")["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "settings", "uid": uid}
    kube.patch("configmap/owned", {"metadata": {"ownerReferences": [owner]}})
    kube("annotate configmap/helm meta.helm.sh/release-name=shop")
    kube("annotate configmap/argo argocd.argoproj.io/tracking-id=shop")
    kube("label configmap/flux kustomize.toolkit.fluxcd.io/name=shop")
    applied = plain("applied") + "data: {a: b}"
    kube("apply --server-side --field-manager=Terraform -f -", given=applied)
    kube("annotate configmap/kept helm.sh/resource-policy=keep")
    kube("annotate configmap/unpruned argocd.argoproj.io/sync-options=Replace=true,Prune=false")
    kube("delete configmap again gone")
    kube("create configmap again")
    kube.write(joined(SETTINGS, plain("back")))
    (let_go,) = (it for it in await world.findings() if it.address == "configmap/dismissed")
    await world.ok(ANA, f"dismiss F{let_go.id} --reason wanted")
    assert list(await notes(world)) == ["configmap/ours"]
    await fixed(world, (await pending(world)).id)
    assert len(kube("get configmap -oname").split()) == len(names.split()) - 1
    assert (await world.scan()).result == "clean"


async def test_nothing_looks_removed_because_it_was_not_read(kube, watch_cluster):
    kube.write(plain("one"), "one.yaml").write(plain("two"), "sub/two.yaml").deploy(SETTINGS)
    kube("apply -R -f", str(kube.path))
    world = await watch_cluster()
    await world.scan()
    kube.write("kind: [", "one.yaml")
    assert not await notes(world)
    (kube.path / "one.yaml").unlink()
    assert list(await notes(world)) == ["configmap/one"]

    kube.write("").write("", "sub/two.yaml")
    assert list(await notes(world)) == ["configmap/one"]
    async with world.session() as session:
        survey = await session.survey()
    assert not survey.plan and survey.gap_over("configmap/one")
    kube.write(plain("two"), "sub/two.yaml")
    kube.path /= "sub"
    assert (await (await watch_cluster()).scan()).survey.plan is None


async def test_an_object_that_moves_to_another_target_stays(kube, watch_cluster, plane, tmp_path):
    other = Kube(plane, tmp_path / "other").write(plain("theirs"))
    other.name = kube.name
    kube.deploy(joined(SETTINGS, plain("first"), plain("second"), plain("third")))
    kube.create(plain("theirs"))
    world = await watch_cluster(
        target=lambda extra: kube.target() + other.target("other", "staging")
    )
    await world.scan()

    kube.write(joined(SETTINGS, plain("second"), plain("third")))
    other.write(plain("first"), "first.yaml")
    survey = (await world.scan()).survey
    assert not survey.plan and "moved to a target in another environment" in survey.unchecked[0]
    other.write(plain("second"), "second.yaml")
    kube.write(joined(SETTINGS, plain("third")))
    await world.scan("other")
    survey = (await world.scan()).survey
    assert not survey.plan and not survey.gaps

    # It reaches the other folder only after its removal was proposed.
    kube.write(SETTINGS)
    assert list(await notes(world)) == ["configmap/third"]
    other.write(plain("third"), "third.yaml")
    await world.approve()
    assert kube.get("configmap/third")


async def test_data_takes_break_glass_and_other_drift_does_not(kube, watch_cluster):
    kube.deploy(joined(SETTINGS, CLAIM, SECRET))
    world = await watch_cluster(patience="1s")
    await world.scan()
    kube.write(SETTINGS)
    volume = "volumes: [{name: v, persistentVolumeClaim: {claimName: files}}]"
    kube.create(plain("user", "Pod") + f"spec: {{containers: [{{name: c, image: c}}], {volume}}}")
    assert "still used by pod/user" in (await notes(world))["persistentvolumeclaim/files"]
    kube("delete pod/user")
    kube.patch("configmap/settings", {"data": {"colour": "red"}})
    await world.scan()
    assert await world.refused(ANA, f"approve {(await pending(world)).id}")
    await fixed(world, (await world.ok(OLGA, "fix network --safe")).data["proposal"]["id"])

    # No controller here takes the claim's finalizer off.
    number = (await world.ok(OLGA, "fix network")).data["proposal"]["id"]
    ran = await world.break_glass(number)
    assert ran.state == "unverified" and "pvc-protection" in f"{ran.note} {ran.receipt.error}"
    assert "is being deleted" in (await unseen(world))["persistentvolumeclaim/files"]
    kube.patch("pvc/files", {"metadata": {"finalizers": None}}, "--type=merge")
    assert (await world.scan()).result == "clean"
    assert MARKER.encode() not in world.stored_bytes()


async def test_a_namespace_or_crd_goes_only_with_nothing_of_others(kube, watch_cluster):
    space, group = f"{kube.name}-old", f"{kube.name}.example.com"
    parents = joined(plain(space, "Namespace"), DEFINITION.replace("GROUP", group))
    crd = f"customresourcedefinition/crates.{group}"
    kube.deploy(parents)("wait --for=condition=established", crd)
    inside = plain("ours", "Crate", f"{group}/v1", f", namespace: {space}")
    path = f"/apis/{group}/v1/namespaces/{space}/crates"
    for name in ("ours", "theirs"):
        body = {"apiVersion": f"{group}/v1", "kind": "Crate", "metadata": {"name": name}}
        kube.plane.call("POST", path, body)
    kube.write(joined(SETTINGS, parents, inside)).create(SETTINGS)
    world = await watch_cluster()
    await world.scan()
    kube.write(SETTINGS)
    found, ours = await notes(world), f"{space}/crate.{group}/ours"
    for parent in (crd, f"namespace/{space}"):
        assert found[parent].endswith(f"still holds {space}/crate.{group}/theirs")
    assert (await pending(world)).plan.addresses == [ours]
    (held,) = (each for each in await world.findings() if each.address == f"namespace/{space}")

    kube.plane.call("DELETE", f"{path}/theirs")
    plan = (await world.scan()).survey.plan
    assert plan.addresses == [ours, crd, held.address]
    assert f"{held.address} holds {ours}" in plan.caution and not plan.revertible
    # What is muted doesn't go along with what holds it.
    (crate,) = (each for each in await world.findings() if each.address == ours)
    await world.ok(ANA, f"mute F{crate.id} --reason later")
    await world.scan()
    assert "pending" not in await world.states()
    await world.ok(ANA, "unmute network")
    await world.ok(ANA, f"dismiss F{held.id} --reason wanted")
    number = (await world.ok(OLGA, "fix network")).data["proposal"]["id"]
    assert (await world.break_glass(number)).state == "verified"
    assert not kube(f"get {crd} --ignore-not-found")
    assert kube.get(held.address)["status"]["phase"] == "Active"


def deploy_generated(kube, colour):
    generator = f"configMapGenerator: [{{name: settings, literals: [colour={colour}]}}]"
    kube.write(DEPLOYMENT).write(f"resources: [all.yaml]\n{generator}", "kustomization.yaml")
    kube("apply -k", str(kube.path))
    kube.settled()


async def test_a_generated_configmap_stays_while_a_rollback_needs_it(kube, watch_cluster):
    deploy_generated(kube, "blue")
    (old,), (revision,) = (kube(f"get {kind} -oname").split() for kind in ("cm", "rs"))
    world = await watch_cluster()
    await world.scan()
    deploy_generated(kube, "red")
    assert (await world.scan()).result == "clean"
    kube("delete", revision)
    wait_for(lambda: len(kube.pods()) == 2)
    assert list(await notes(world)) == [old]


async def test_an_edit_that_a_rollback_would_use_stays_until_it_is_dismissed(kube, watch_cluster):
    deploy_generated(kube, "blue")
    (old,) = kube("get cm -oname").split()
    kube.patch(old, {"data": {"colour": "red"}})
    world = await watch_cluster()
    assert list(await notes(world)) == [old]
    deploy_generated(kube, "red")
    wait_for(lambda: len(kube.pods()) == 2)
    assert "is still there" in (await unseen(world))[old]
    (finding,) = await world.findings()
    await world.ok(ANA, f"dismiss F{finding.id} --reason replaced")
    assert (await world.scan()).result == "clean" and not await world.findings()


async def test_a_revert_names_what_it_cannot_bring_back(kube, watch_cluster):
    kube.deploy(joined(SETTINGS, plain("old"), plain("keys", "Secret")))
    world = await watch_cluster()
    await world.scan()
    kube.write(SETTINGS)
    await world.scan()
    assert (await world.break_glass()).state == "verified"
    plan = (await world.run("revert 1", ANA)).plan
    assert plan.addresses == ["configmap/old"] and "secret/keys can't be put back" in plan.caution


async def test_a_missing_permission_is_named(kube, watch_cluster, plane):
    kube.deploy(joined(SETTINGS, SERVICE))
    kube("create role maps --verb=get,patch --resource=configmaps")
    kube("create role services --verb=get,patch --resource=services")
    for role in ("maps", "services"):
        kube(f"create rolebinding {role} --role={role} --user=limited")
    world = await watch_cluster(f'kubeconfig = "{plane.config_for("limited")}"\nsymptoms = "off"')
    await world.scan()
    kube.write(SETTINGS)
    assert "needs “delete”" in (await notes(world))["service/web"]
    assert not await world.proposals()
    kube("delete rolebinding services")
    assert "needs “get”" in (await unseen(world))["service/web"]
    (finding,) = await world.findings()
    await world.ok(ANA, f"dismiss F{finding.id} --reason wanted")
    survey = (await world.scan()).survey
    assert not await world.findings() and not survey.gap_over("service/web")


async def test_one_commit_renames_an_object_and_moves_another(kube, watch_cluster, tmp_path):
    def target(name):
        git = f'git = {{ url = "{repository.path}", ref = "main" }}'
        return kube.target(name, extra=git).replace(str(kube.path), name)

    repository, before = Repository(tmp_path / "repo"), joined(plain("old"), plain("moved"))
    repository.commit({"network/all.yaml": before, "other/all.yaml": SETTINGS})
    kube.create(before)
    world = await watch_cluster(target=lambda extra: target("network") + target("other"))
    await world.scan()
    repository.commit({"network/all.yaml": plain("new"), "other/moved.yaml": plain("moved")})
    survey = (await world.scan()).survey
    assert "may have moved to the target other" in survey.gap_over("configmap/moved").text
    await fixed(world)
    assert kube("get configmap -oname").split() == ["configmap/moved", "configmap/new"]
