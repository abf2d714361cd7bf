"""What a fix writes to a real API server, and when it must not."""

import json

import pytest

from driftgate_core.errors import BackendError
from tests.support.cluster import WEB, differences
from tests.support.fakes import Unrecorded
from tests.support.manifests import OTHER_KINDS, SECRET
from tests.support.world import ANA, fixed

WIDGETS = """
apiVersion: NAME.example.com/v1
kind: Widget
metadata: {name: one, namespace: NAME-new}
spec: {size: 1, parts: [a, b], since: 2024-01-01}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.NAME.example.com}
spec:
  group: NAME.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: v1
kind: Namespace
metadata: {name: NAME-new}
"""


@pytest.mark.slow
async def test_missing_objects_are_created_with_what_they_need_first(kube, watch_cluster):
    kube.write(WIDGETS.replace("NAME", kube.name)).write(WEB, "deep/web.yml")
    world = await watch_cluster()
    widget = f"{kube.name}-new/widget.{kube.name}.example.com/one"
    await world.scan()
    picked = (await world.ok(ANA, f"fix {widget}")).data["proposal"]
    kinds = [it["address"].split("/")[-2].partition(".")[0] for it in picked["changes"]]
    assert kinds == ["namespace", "customresourcedefinition", "widget"]
    await fixed(world, picked["id"])
    await fixed(world, 3)

    one = f"widgets.{kube.name}.example.com/one -n {kube.name}-new"
    kube.patch(one, {"spec": {"parts": ["b", "a"], "extra": 1}}, "--type=merge")
    assert {path for _, path in differences((await world.scan()).survey.plan)} == {
        "spec.parts",
        "spec.extra",
    }
    await fixed(world, 4)
    assert kube.get(one)["spec"] == {"size": 1, "parts": ["a", "b"], "since": "2024-01-01"}


@pytest.mark.slow
async def test_an_immutable_field_is_a_replacement_and_takes_break_glass(kube, watch_cluster):
    uid = kube.deploy().get("deployment/web")["metadata"]["uid"]
    kube.edit("{app: web}", "{app: shop}")
    kube.edit("image: shop:1", "image: ''")
    world = await watch_cluster()
    (refused,) = (await world.scan()).survey.unmanaged
    assert "image: Required value" in refused.note

    kube.edit("image: ''", "image: shop:1")
    await world.scan()
    (proposal,) = await world.proposals("pending")
    assert proposal.plan.changes[0].action == "replace" and proposal.plan.safe == ("service/web",)
    assert "spec.selector.matchLabels.app (forces replacement)" in world.chat.said()
    assert await world.refused(ANA, f"approve {proposal.id}") == "break_glass_required"
    assert (await world.break_glass(proposal.id)).state == "verified"
    assert kube.get("deployment/web")["metadata"]["uid"] != uid


@pytest.mark.parametrize("meanwhile", ["edited", "recreated", "created", "only its status"])
async def test_a_change_between_check_and_apply_is_not_overwritten(kube, watch_cluster, meanwhile):
    kube.deploy()
    kube("delete service/web") if meanwhile == "created" else kube.patch(
        "service/web", {"spec": {"type": "LoadBalancer"}}
    )
    async with (await watch_cluster()).session() as session:
        prepared = (await session.plan()).prepared
        if meanwhile == "only its status":
            status = {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}}
            kube.patch("service/web", status, "--subresource=status")
            await prepared.apply(Unrecorded())
            assert kube.get("service/web")["spec"]["type"] == "ClusterIP"
            return
        if meanwhile == "edited":
            kube("label service/web mine=yes")
        else:
            kube("delete service/web --ignore-not-found")
            kube("create service loadbalancer web --tcp=80")
        with pytest.raises(BackendError, match="changed after it was checked"):
            await prepared.apply(Unrecorded())
    assert kube.get("service/web")["spec"]["type"] == "LoadBalancer"


@pytest.mark.slow
async def test_a_rollout_that_never_finishes_is_unverified_and_says_why(kube, watch_cluster):
    kube.deploy().edit("shop:1", "broken:1")
    world = await watch_cluster(patience="3s")
    await world.scan()
    proposal = await world.approve()
    assert proposal.state == "unverified" and "image can't be pulled" in proposal.receipt.error
    assert "Revert…" in [it.label for it in world.chat.top()[0].buttons]


async def test_an_approval_is_for_one_cluster(kube, watch_cluster, plane):
    kube.write(WEB)
    kubeconfig = plane.config_for("admin")
    world = await watch_cluster(f'kubeconfig = "{kubeconfig}"')
    await world.scan()
    config = json.loads(kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"] += "/"
    kubeconfig.write_text(json.dumps(config))
    assert (await world.approve()).state == "superseded" and kube("get deployments -oname") == ""


@pytest.mark.slow
async def test_get_and_patch_are_enough_for_a_fix_and_the_card_says_what_it_could_not_see(
    kube, watch_cluster, plane
):
    kube.deploy()
    kube("create role bot --verb=get,patch --resource=deployments,services,configmaps")
    kube("create rolebinding bot --role=bot --user=limited")
    kube("set image deployment/web web=shop:2")
    world = await watch_cluster(f'kubeconfig = "{plane.config_for("limited")}"')
    survey = (await world.scan()).survey
    assert "may not list" in survey.plan.reach and "Pod" in survey.unchecked[-1]
    await fixed(world)


async def test_shrinking_a_set_that_deletes_its_volumes_is_never_routine(kube, watch_cluster):
    policy = (
        "  replicas: 1\n  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}\n  serviceName"
    )
    kube.deploy(OTHER_KINDS.split("---")[0].replace("  serviceName", policy))
    kube("scale statefulset/db --replicas=2")
    world = await watch_cluster()
    await world.scan()
    assert (await world.proposal()).tier == "break_glass" and "are DELETED" in world.chat.said()
    for words_ in ("fix network --safe", "run scale network workload=sts/db replicas=1"):
        assert await world.refused(ANA, words_) == "nothing_to_fix"


async def test_metadata_added_to_a_missing_object_after_review_supersedes(kube, watch_cluster):
    kube.write(SECRET)
    world = await watch_cluster()
    await world.scan()
    kube.edit("name: db,", "name: db, finalizers: [example.com/hold],")
    assert (await world.approve()).state == "superseded" and "example.com/hold" in world.chat.said()
