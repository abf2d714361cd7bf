import base64
import gzip
import json

import pytest

from tests.support.cluster import WEB, Release, differences
from tests.support.world import ANA, OLGA

CHART = f"""{WEB}
---
apiVersion: v1
kind: Secret
metadata: {{name: generated}}
data:
  password: {{{{ randAlphaNum 24 | b64enc }}}}
"""
LATER = """
---
apiVersion: v1
kind: ConfigMap
metadata: {name: later}
"""


@pytest.fixture(params=[pytest.param(3, marks=pytest.mark.second_tool), 4], ids=["helm3", "helm4"])
def release(request, kube):
    installed = Release(kube, request.param).upgrade(CHART)
    kube.settled()
    return installed


@pytest.fixture
async def world(watch_cluster, release):
    return await watch_cluster('stuck_after = "1h"', release.target)


@pytest.mark.both_tools
@pytest.mark.slow
async def test_a_fix_keeps_a_generated_secret_and_the_next_upgrade_working(kube, release, world):
    secret = kube.get("secret/generated")["data"]["password"]
    assert [(await world.scan()).result for _ in range(2)] == ["clean", "clean"]
    kube("set image deployment/web web=shop:9")
    kube("set env deployment/web DEBUG=1")
    kube("delete configmap/settings secret/generated")

    plan = (await world.scan()).survey.plan
    assert plan.addresses == ["deployment/web", "secret/generated", "configmap/settings"]
    assert "3 changed outside the release" in world.chat.said()
    assert (await world.approve()).state == "verified"
    assert kube.get("secret/generated")["data"]["password"] == secret
    everything = world.chat.said() + world.stored_bytes().decode("latin-1")
    assert secret not in everything and base64.b64decode(secret).decode() not in everything

    release.upgrade(CHART.replace("shop:1", "shop:2").replace("blue", "green"))
    assert kube.container()["image"] == "shop:2" and (await world.scan()).result == "clean"


@pytest.mark.slow
async def test_a_rollback_shows_what_it_touches_works_over_drift_and_can_be_reverted(
    kube, release, world
):
    release.upgrade(WEB.replace("shop:1", "shop:2") + LATER)
    kube("set image deployment/web web=shop:9")
    plan = (await world.run("run helm-rollback network")).plan
    assert {it.address: it.action for it in plan.changes} == {
        "configmap/later": "delete",
        "release/shop": "update",
        "deployment/web": "update",
        "secret/generated": "create",
    }
    assert differences(plan)["deployment/web", "containers[web].image"] == ('"shop:9"', '"shop:1"')
    done = await world.approve()
    assert done.state == "verified", done.receipt.error
    assert kube.container()["image"] == "shop:1" and "later" not in kube("get configmaps")

    await world.run("revert 1")
    assert (await world.approve(2)).state == "verified" and kube.container()["image"] == "shop:2"
    assert await world.refused(OLGA, "run helm-rollback network revision=9") == "not_found"


@pytest.mark.slow
async def test_a_failed_release_is_a_symptom_and_its_objects_are_not_fixed(kube, release, world):
    kube("set image deployment/web web=shop:9")
    await world.scan()
    kube.write(
        CHART.replace("data:\n  password", "stringData: {pin: 48213}\ndata:\n  old"),
        "templates/all.yaml",
    )
    secret = kube.get("secret/generated")["data"]["password"]
    with pytest.raises(AssertionError, match="UPGRADE FAILED"):
        release.upgrade()

    scanned = await world.scan()
    assert (scanned.result, scanned.survey.plan) == ("drifted", None)
    assert "! release/shop: failed release" in world.chat.said()
    assert not any(it.encode() in world.stored_bytes() for it in (secret, "48213"))
    assert (await world.approve()).state == "failed"
    await world.ok(ANA, "fix release/shop")
    assert (await world.approve(2)).state == "verified" and await world.findings() == []


@pytest.mark.slow
async def test_a_pending_release_is_stuck_only_after_a_while(kube, watch_cluster):
    release = Release(kube).upgrade(CHART).upgrade()
    record = "secret/sh.helm.release.v1.shop.v2"
    packed = base64.b64decode(base64.b64decode(kube.get(record)["data"]["release"]))
    stored = json.loads(gzip.decompress(packed))
    stored["info"]["status"] = "pending-upgrade"
    repacked = base64.b64encode(gzip.compress(json.dumps(stored).encode())).decode()
    kube.patch(
        record,
        {
            "stringData": {"release": repacked},
            "metadata": {"labels": {"status": "pending-upgrade"}},
        },
    )

    assert "still changing" in (await (await watch_cluster("", release.target)).scan()).error
    world = await watch_cluster('stuck_after = "0s"', release.target)
    assert (await world.scan()).survey.symptoms[0].summary == "stuck release"
    await world.run("run helm-rollback network")
    assert (await world.approve()).state == "verified"
    kube.run(release.binary, "uninstall", "shop")
    assert "no release “shop”" in (await world.scan()).error


@pytest.mark.slow
async def test_replicas_that_a_chart_leaves_out(kube, watch_cluster):
    release = Release(kube).upgrade(WEB.replace("  replicas: 2\n", ""))
    world = await watch_cluster("", release.target)
    await world.run("run scale network workload=deploy/web replicas=2")
    await world.approve()
    release.upgrade()
    assert kube.get("deployment/web")["spec"]["replicas"] == 2

    release.upgrade(WEB.replace("replicas: 2", "replicas: 3"), "--force-conflicts")
    plan = (await world.run("run helm-rollback network")).plan
    assert differences(plan)["deployment/web", "spec.replicas"] == ("3", "1")
