"""Naming the field manager behind a difference."""

from datetime import UTC, datetime

import pytest

from tests.support.argocd import item
from tests.support.cluster import WEB
from tests.support.world import fixed, team


def managers(scanned):
    return {
        address: sorted((edit.actor, edit.action, edit.via) for edit in edits)
        for address, edits in scanned.survey.edits.items()
    }


@pytest.mark.slow
async def test_only_the_owners_of_the_differing_fields_are_named(kube, watch_cluster):
    kube.deploy()
    world = await watch_cluster()
    kube("set image deployment/web web=shop:9")
    kube("scale deployment/web --replicas=3")
    kube("annotate deployment/web note=harmless --field-manager=bystander")
    kube.patch("configmap/settings", {"data": {"colour": "red"}}, "--field-manager=script")
    kube("label service/web extra=1 --field-manager=Headlamp")
    scanned = await world.scan()
    assert managers(scanned) == {
        "deployment/web": [("kubectl", "Update of scale", "cli"), ("kubectl-set", "Update", "cli")],
        "configmap/settings": [("script", "Update", "tool")],
        "service/web": [("Headlamp", "Update", "console")],
    }
    (edit,) = scanned.survey.edits["configmap/settings"]
    entries = kube.get("configmap/settings")["metadata"]["managedFields"]
    (time,) = (entry["time"] for entry in entries if entry["manager"] == "script")
    assert edit.at == datetime.fromisoformat(time) and not edit.email
    await fixed(world)

    # New code, a deletion, and a removal by a client that owns another field of the object.
    kube.write(WEB.replace("shop:1", "shop:2").replace("--fast", "--slow"))
    kube("delete service/web")
    kube("annotate configmap/settings note=harmless --field-manager=bystander")
    kube.patch("configmap/settings", {"data": {"colour": None}}, "--field-manager=bystander")
    scanned = await world.scan()
    assert len(scanned.survey.changes) == 3 and managers(scanned) == {}


@pytest.mark.parametrize("manager", ["kubectl-edit", "argocd-controller"])
async def test_argo_cd_names_a_manager_other_than_itself(make_world, argo, manager):
    app = argo.add("shop", item("Deployment", "web", spec={"replicas": 2}))
    app.live["web"]["spec"]["replicas"] = 5
    entry = {"manager": manager, "operation": "Update", "time": "2025-01-07T02:00:00Z"}
    owned = {"f:spec": {"f:replicas": {}}}
    app.live["web"]["metadata"]["managedFields"] = [{**entry, "fieldsV1": owned}]
    survey = (await (await make_world(team() + argo.target())).scan()).survey
    named = [(edit.actor, edit.at) for edit in survey.edits.get("shop: deployment/web", ())]
    by_hand = [("kubectl-edit", datetime(2025, 1, 7, 2, tzinfo=UTC))]
    assert survey.changes and named == (by_hand if manager == "kubectl-edit" else [])
