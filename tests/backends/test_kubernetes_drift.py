"""What counts as drift on a real API server."""

import base64
import json

import pytest

from driftgate_adapters.backends.kubernetes import fields
from tests.support.cluster import WEB, differences, wait_for
from tests.support.fakes import words
from tests.support.manifests import IN_FRONT, MARKER, OTHER, OTHER_KINDS, SECRET
from tests.support.processes import free_port
from tests.support.world import fixed


def pod(**spec):
    return {"spec": {"template": {"spec": spec}}}


@pytest.mark.parametrize("how", [[], ["--server-side"]], ids=["client-side", "server-side"])
@pytest.mark.slow
async def test_defaults_quantities_order_and_injected_fields_are_no_drift(kube, watch_cluster, how):
    kube.deploy("---".join([WEB, IN_FRONT, SECRET, OTHER_KINDS.replace("NAME", kube.name)]), *how)
    sidecar = pod(containers=[{"name": "mesh", "image": "proxy"}])
    kube.patch("deployment/web", sidecar, "--field-manager=mesh-injector")
    kube("rollout restart deployment/web")
    kube("scale statefulset/db --replicas=2")
    kube.edit("{key: a, operator: Exists}, {key: b,", "{key: b, operator: Exists}, {key: a,")
    wait_for(lambda: kube.get(f"clusterrole/gathered-{kube.name}")["rules"])

    scanned = await (await watch_cluster()).scan()
    assert (scanned.error, scanned.survey.changes, len(scanned.survey.seen)) == (None, (), 15)


@pytest.mark.slow
async def test_what_was_added_by_hand_is_named_and_removed_in_one_rollout(kube, watch_cluster):
    kube.deploy(f"{WEB}---{IN_FRONT}")
    kube("set env deployment/web DEBUG=1 A-")
    kube("label deployment/web hot=fix")
    probe = {"httpGet": None, "exec": {"command": ["true"]}}
    web = {"name": "web", "readinessProbe": probe, "args": ["--safe", "--fast"]}
    kube.patch("deployment/web", pod(containers=[web, {"name": "shell", "image": "busybox"}]))
    before = kube.settled().get("deployment/web")["metadata"]["generation"]
    world = await watch_cluster()

    found = differences((await world.scan()).survey.plan)
    assert {path for _, path in found} == {
        "metadata.labels.hot",
        "containers[shell]",
        *(f"containers[web].{it}" for it in ("env[DEBUG]", "env[A]", "args")),
        *(f"containers[web].readinessProbe.{it}" for it in ("exec", "httpGet")),
    }
    card = words(world.chat.top()[0])
    assert all(f"Changed with kubectl {verb}" in card for verb in ("set", "label", "patch"))
    assert "1 changed outside the manifests" in card and "2 pods will restart" in card
    assert (
        "deployment/web: 2 pods to restart\n├ service/web\n│ └ ingress/front: shop.example.com\n"
        "└ pdb/web: AT STAKE, allows 0 down"
    ) in card

    await fixed(world)
    now = kube.get("deployment/web")
    assert now["metadata"]["generation"] == before + 1 and now["metadata"]["labels"] == {
        "app": "web"
    }
    assert now["status"]["updatedReplicas"] == now["status"]["availableReplicas"] == 2
    (container,) = now["spec"]["template"]["spec"]["containers"]
    assert [it["name"] for it in container["env"]] == ["A", "B"]


@pytest.mark.parametrize("shown_by", ["its field manager", "its object"])
@pytest.mark.slow
async def test_an_autoscalers_replicas_are_no_drift_and_survive_a_fix(
    kube, watch_cluster, shown_by
):
    kube.deploy()
    if shown_by == "its object":
        kube("autoscale deployment/web --min=1 --max=5")
    manager = "kubectl" if shown_by == "its object" else "kube-controller-manager"
    scale = ("--subresource=scale", "--type=merge", f"--field-manager={manager}")
    kube.patch("deployment/web", {"spec": {"replicas": 3}}, *scale)
    kube("set image deployment/web web=shop:2")
    world = await watch_cluster()

    plan = (await world.scan()).survey.plan
    assert differences(plan) == {
        ("deployment/web", "containers[web].image"): ('"shop:2"', '"shop:1"')
    }
    await fixed(world)
    assert kube.get("deployment/web")["spec"]["replicas"] == 3
    kube("scale deployment/web --replicas=0")
    assert list(differences((await world.scan()).survey.plan).values()) == [("0", "2")]


async def test_a_config_map_shows_who_uses_it_and_the_next_deploy_still_works(kube, watch_cluster):
    kube.deploy(f"{WEB}---{IN_FRONT}", "--server-side", "--field-manager=ci")
    kube.patch("configmap/settings", {"data": {"colour": "red", "extra": "x"}})
    kube.patch("service/web", {"spec": {"selector": {"canary": "yes"}}})
    kube("create configmap stray")
    world = await watch_cluster()

    plan = (await world.scan()).survey.plan
    assert (
        plan.dependents == ("deployment/web", "ingress/front") and "No pod restarts" in plan.reach
    )
    assert plan.tree[:2] == ("configmap/settings", "└ deployment/web: 2 pods, not restarted")
    await fixed(world)
    assert kube.get("service/web")["spec"]["selector"] == {"app": "web"}
    kube.deploy(WEB.replace("blue", "green"), "--server-side", "--field-manager=ci")
    assert kube.get("configmap/settings")["data"] == {"colour": "green"} and kube.get(
        "configmap/stray"
    )


async def test_a_kustomization_is_built(kube, watch_cluster):
    kube.write(WEB).write(
        "resources: [all.yaml]\nimages: [{name: shop, newTag: v9}]", "kustomization.yaml"
    )
    world = await watch_cluster()
    await world.scan()
    await fixed(world)
    assert kube.container()["image"] == "shop:v9"


@pytest.mark.slow
async def test_secret_values_show_nowhere_and_are_not_kept(kube, watch_cluster, caplog):
    kube.deploy(f"{WEB}---{SECRET}")
    kube("apply -f -", given=SECRET.replace(MARKER, OTHER).replace("data}", "hot}"))
    kube(f"set env deployment/web COPY={OTHER} API_TOKEN=t0k")
    kube.patch(
        "configmap/settings", {"data": {"app.ini": "user = shop\npassword = marker-in-a-file\n"}}
    )
    world = await watch_cluster()
    found = differences((await world.scan()).survey.plan)
    assert found["secret/db", "data.url"] == ("(sensitive)", "(sensitive)")
    assert found["secret/db", "metadata.labels.tier"] == ('"hot"', '"data"')
    assert "(sensitive)" in str(
        (await world.run("run undo-rollout network workload=deploy/web")).plan
    )
    await fixed(world)
    assert base64.b64decode(kube.get("secret/db")["data"]["url"]).decode() == MARKER

    revert = await world.run("revert 1")
    assert list(differences(revert.plan)) == [("secret/db", "metadata.labels.tier")]
    assert "keeps its present secret values" in revert.plan.caution
    for broken in (f"pin: {MARKER}!", f"pin: [{MARKER}", f"pin: *{MARKER}"):
        kube.write(SECRET.replace("pin: ", f"{broken}, old: "))
        assert (await world.scan()).result == "error"
    kube.write(SECRET.replace("kind: Secret", ""))
    assert "It has no kind" in (await world.scan()).error
    kube.write(f"secretGenerator: [{{name: s, literals: [{MARKER}]}}]", "kustomization.yaml")
    error = (await world.scan()).error

    everything = world.chat.said() + world.stored_bytes().decode("latin-1") + caplog.text + error
    encoded = [base64.b64encode(it.encode()).decode() for it in (MARKER, OTHER, "4711")]
    assert [it for it in ("marker-", '"t0k', *encoded) if it in everything] == []


async def test_ignored_fields_and_the_teams_own_managers(kube, watch_cluster):
    kube.deploy()
    kube("set image deployment/web web=shop:2")
    kube("label service/web by=script --field-manager=ops-script")
    kube.patch("configmap/settings", {"data": {"colour": "red"}}, "--field-manager=painter")
    rules = """
        ignore = "deployment/* containers[web].image"
        controllers = "painter"
        hand_managers = "ops-*"
    """
    plan = (await (await watch_cluster(rules)).scan()).survey.plan
    assert list(differences(plan)) == [("service/web", "metadata.labels.by")]


async def test_a_scan_that_fails_or_covers_nothing_is_never_clean(kube, watch_cluster, plane):
    world = await watch_cluster()
    assert "covered nothing" in (await world.scan()).error
    kube.deploy().edit("data: {colour", "dta: {colour")
    kube("set image deployment/web web=shop:2")
    scanned = await world.scan()
    assert (
        scanned.result == "error"
        and "configmap/settings:" in scanned.error
        and '"dta"' in scanned.error
    )
    assert scanned.survey.plan.addresses == ["deployment/web"]

    for kubeconfig, said in {
        plane.config_for("stranger"): "Unauthorized",
        plane.config_for("limited"): "forbidden",
        plane.config_for("admin", f"https://127.0.0.1:{free_port()}"): "Can't use the cluster",
    }.items():
        assert said in (await (await watch_cluster(f'kubeconfig = "{kubeconfig}"')).scan()).error
    assert "no context “gone”" in (await (await watch_cluster('context = "gone"')).scan()).error


async def test_odd_but_valid_objects_are_judged_rightly(kube, watch_cluster):
    job = OTHER_KINDS.split("---")[1].replace(
        "{spec: {restart", "{metadata: {labels: {a: b}}, spec: {restart"
    )
    kube.deploy(f"{WEB}---{job}---{SECRET.replace('url:', 'username: shop:1x, url:')}")
    passing = job.replace("name: migrate", "name: once").replace(
        "spec: {template", "spec: {ttlSecondsAfterFinished: 1, template"
    )
    kube.write(f"{passing}---{job.replace('name: migrate', 'generateName: any-')}", "more.yaml")
    kube.patch("configmap/settings", {"data": {"replicas": "9"}})
    kube.patch(
        "deployment/web",
        pod(containers=[{"name": "web", "image": "shop:1x", "imagePullPolicy": "Never"}]),
    )
    survey = (await (await watch_cluster()).scan()).survey
    assert differences(survey.plan) == {
        ("configmap/settings", "data.replicas"): ('"9"', None),
        ("deployment/web", "containers[web].image"): ('"shop:1x"', '"shop:1"'),
        ("deployment/web", "containers[web].imagePullPolicy"): ('"Never"', '"IfNotPresent"'),
    }
    assert len(survey.unchecked) == 2


def test_a_key_left_to_its_default_still_finds_its_item():
    item = {"name": "a", "kind": "Thing"}
    owned = {"f:spec": {"f:refs": {f"k:{json.dumps(item)}": {".": {}, "f:name": {}}}}}
    live = {
        "metadata": {"managedFields": [{"manager": "flux", "fieldsV1": owned}]},
        "spec": {"refs": [item]},
    }
    assert (
        fields.wanted(live, {"spec": {"refs": [{"name": "a"}]}}, fields.MANUAL_MANAGERS)["spec"]
        == live["spec"]
    )
