"""What closes a finding on a cluster, and what only takes it out of view."""

import pytest

from driftgate_core.errors import Unsettled
from driftgate_core.model.catalog import Order
from tests.support.cluster import WEB, Kube, Release, wait_for
from tests.support.fakes import Unrecorded
from tests.support.manifests import OTHER_KINDS
from tests.support.world import ANA, fixed, unseen

BROKEN = WEB.replace("shop:1", "broken:1")
SETTINGS = WEB.split("---")[1]


def all_reported(kube, pods=2):
    wait_for(lambda: sum("containerStatuses" in it["status"] for it in kube.pods()) == pods)


def apply_broken(kube):
    kube.write(BROKEN)("apply -f", str(kube.path))
    all_reported(kube)


async def test_an_object_that_left_the_manifests_is_open_until_it_is_gone(kube, watch_cluster):
    apply_broken(kube)
    kube("label deployment/web hot=fix")
    world = await watch_cluster('symptoms = "declared"')
    await world.scan()
    kube.write(SETTINGS)
    assert await unseen(world) == {
        "deployment/web": "",
        "service/web": "",
        "deployment/web (symptom)": "the health of deployment/web: the target no longer covers it",
    }
    kube("delete deployment/web service/web --cascade=foreground")
    assert (await world.scan()).result == "clean"


@pytest.mark.slow
async def test_a_symptom_stays_while_its_health_is_not_read(kube, watch_cluster, plane):
    apply_broken(kube)
    await (await watch_cluster()).scan()
    kube("create role bot --verb=get,list,patch --resource=deployments,services,configmaps")
    kube("create rolebinding bot --role=bot --user=limited")
    for setting, why in {
        'symptoms = "off"': "symptoms are off",
        f'kubeconfig = "{plane.config_for("limited")}"': "Pods may not be listed",
    }.items():
        assert why in (await unseen(await watch_cluster(setting)))["deployment/web (symptom)"]
    kube.deploy()
    wait_for(lambda: len(kube.pods()) == 2)
    assert (await (await watch_cluster()).scan()).result == "clean"


@pytest.mark.slow
async def test_pods_that_are_only_starting_are_no_recovery(kube, watch_cluster):
    apply_broken(kube)
    world = await watch_cluster()
    await world.scan()
    starting = {"name": "web", "image": "x", "state": {"waiting": {"reason": "ContainerCreating"}}}
    for name in kube.pod_names():
        kube.report(name, containerStatuses=[starting])
    assert "aren't ready yet" in (await unseen(world))["deployment/web (symptom)"]


@pytest.mark.slow
async def test_another_namespace_says_nothing_of_this_one(kube, watch_cluster, plane, tmp_path):
    apply_broken(kube)
    kube("label service/web hot=fix")
    await (await watch_cluster()).scan()
    with Kube(plane, tmp_path / "other").in_use() as other:
        other.deploy()
        moved = await watch_cluster(target=other.target)
        reasons = await unseen(moved)
        assert len(reasons) == 2 and all(f"namespace {kube.name} " in it for it in reasons.values())
        for finding in await moved.findings():
            await moved.ok(ANA, f"dismiss F{finding.id} moved")
        assert (await moved.scan()).result == "clean"

        await (await watch_cluster(f'namespaces = "{kube.name}"', other.target)).scan()
        (address,) = await unseen(await watch_cluster(target=other.target))
        assert address == f"{kube.name}/deployment/web (symptom)"


@pytest.mark.slow
async def test_a_nodes_symptom_closes_when_it_is_ready_or_gone(kube, watch_cluster):
    name = f"worker-{kube.name}"
    kube.deploy(SETTINGS).create(
        str({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})
    )

    def report(*conditions):
        kube.patch(
            f"node/{name}",
            {"status": {"conditions": conditions}},
            "--subresource=status",
            "--type=merge",
        )

    world = await watch_cluster(f'nodes = "{name}"')
    report({"type": "Ready", "status": "False"})
    await world.scan()
    report()
    assert "no Ready condition" in str(await unseen(world))
    report({"type": "Ready", "status": "True"})
    assert "among the target's nodes" in str(await unseen(await watch_cluster()))
    assert (await world.scan()).result == "clean"
    report({"type": "Ready", "status": "False"})
    assert (await world.scan()).result == "drifted"
    kube(f"delete node/{name}")
    assert (await world.scan()).result == "clean"


@pytest.mark.slow
async def test_a_malformed_object_fails_only_itself(kube, watch_cluster):
    kube.deploy()("label service/web hot=fix")
    kube.write(WEB.split("---")[2], "same.yaml").write(
        SETTINGS.replace("blue", "red"), "other.yaml"
    )
    kube.edit("env: [", "env: [oops, ")
    scanned = await (await watch_cluster()).scan()
    assert {gap.address for gap in scanned.survey.gaps if gap.failed} == {
        "configmap/settings",
        "deployment/web",
    }
    assert "declared twice" in scanned.error and scanned.survey.plan.addresses == ["service/web"]


@pytest.mark.slow
async def test_pods_that_a_fix_does_not_replace_are_named(kube, watch_cluster):
    held = OTHER_KINDS.split("---")[0].replace(
        "  serviceName", "  updateStrategy: {type: OnDelete}\n  serviceName"
    )
    kube.deploy(held)
    all_reported(kube, 1)
    kube.edit("image: db", "image: db:2")
    world = await watch_cluster()
    await world.scan()
    assert "1 pod of statefulset/db, kept on an earlier template" in (await fixed(world)).note


@pytest.mark.slow
async def test_an_order_is_settled_only_by_the_value_it_set(kube, watch_cluster):
    kube.deploy()
    async with (await watch_cluster()).session() as session:
        prepared = await session.prepare(
            Order("scale", {"workload": "deployment/web", "replicas": "4"})
        )
        await prepared.apply(Unrecorded())
        kube("scale deployment/web --replicas=3")
        with pytest.raises(Unsettled, match=r"something else has set spec\.replicas"):
            await prepared.verify()


@pytest.mark.slow
async def test_a_pod_that_a_finalizer_holds_is_not_verified_as_deleted(kube, watch_cluster):
    kube.deploy(SETTINGS)("run held --image=x")
    kube.patch("pod/held", {"metadata": {"finalizers": ["example.com/hold"]}})
    kube.report("held", phase="Failed", reason="Evicted")
    proposal = await (await watch_cluster(patience="1s")).run("run clear-evicted network")
    assert proposal.state == "unverified" and "hasn't gone yet" in proposal.receipt.error
    assert "It was applied, but what it deleted is still there." in proposal.note


@pytest.mark.slow
async def test_a_release_names_what_helm_leaves_in_the_cluster(kube, watch_cluster):
    def config_map(name, annotations=""):
        metadata = f"{{name: {name}, annotations: {{{annotations}}}}}"
        return f"---\napiVersion: v1\nkind: ConfigMap\nmetadata: {metadata}\n"

    hooks = config_map("stays", "helm.sh/hook: pre-install") + config_map(
        "tried", "helm.sh/hook: test"
    )
    kept = config_map("kept", "helm.sh/resource-policy: keep")
    kube.write(config_map("installed-once"), "crds/once.yaml")
    release = Release(kube).upgrade(SETTINGS + hooks + kept + config_map("dropped"))
    kube("label configmap/kept configmap/dropped hot=fix")
    world = await watch_cluster("", release.target)
    assert (await world.scan()).survey.unchecked == (
        "the release's hooks: configmap/stays",
        "the definitions in the chart's crds folder",
    )
    release.upgrade(SETTINGS)
    assert await unseen(world) == {
        "configmap/kept": "configmap/kept, which has left the release and is still there"
    }


@pytest.mark.slow
async def test_a_rollback_that_another_revision_followed_is_not_settled(kube, watch_cluster):
    release = Release(kube).upgrade(SETTINGS).upgrade()
    async with (await watch_cluster("", release.target)).session() as session:
        prepared = await session.prepare(Order("helm-rollback", {}))
        await prepared.apply(Unrecorded())
        await prepared.verify()
        release.upgrade()
        with pytest.raises(Unsettled, match="at revision 4, not at 3"):
            await prepared.verify()


@pytest.mark.slow
async def test_a_fix_can_be_reverted_after_its_target_is_renamed(kube, watch_cluster, make_world):
    kube.deploy()
    kube("set env deployment/web DEBUG=1")
    world = await watch_cluster()
    await world.scan()
    assert (await world.approve()).state == "verified"
    world = await make_world(world.path.read_text().replace("targets.network", "targets.shop"))
    revert = await world.run("revert 1")
    assert (revert.target, revert.plan.addresses) == ("shop", ["deployment/web"])
