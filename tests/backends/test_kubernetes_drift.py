"""What counts as drift on a real API server, and mending it."""

import base64
import json
import re

import pytest

from driftgate_adapters.infra.kubernetes import fields
from driftgate_core.errors import BackendError
from tests.support.cluster import WEB, differences, wait_for
from tests.support.fakes import words
from tests.support.processes import free_port
from tests.support.world import ANA

MARKER, OTHER = "marker-7f3a-in-git", "marker-91bc-by-hand"
SECRET = f"""
apiVersion: v1
kind: Secret
metadata: {{name: db, labels: {{tier: data}}}}
stringData: {{url: {MARKER}}}
data: {{pin: {base64.b64encode(b"4711").decode()}}}
"""
IN_FRONT = """
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: front}
spec:
  rules:
  - host: shop.example.com
    http:
      paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 2, selector: {matchLabels: {app: web}}}
"""
OTHER_KINDS = """
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}
  template:
    metadata: {labels: {app: db}, creationTimestamp: null}
    spec:
      serviceAccountName: db
      hostNetwork: false
      tolerations: [{key: a, operator: Exists}, {key: b, operator: Exists}]
      volumes: [{name: tmp, emptyDir: {}}]
      containers:
      - name: db
        image: db
        ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]
        env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: E, value: ""}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: m, image: m}]}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: 0 3 * * *
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: m, image: m}]}}}}
---
apiVersion: v1
kind: Service
metadata: {name: outer}
spec: {type: LoadBalancer, selector: {app: db}, ports: [{port: 53}]}
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec: {clusterIP: None, selector: {app: db}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: files}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 0.5Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: lone}
spec: {containers: [{name: c, image: c, resources: {limits: {cpu: 0.5}}}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed}
spec: {podSelector: {}, ingress: [{ports: [{port: 80}]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gathered-NAME}
aggregationRule:
  clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]
rules: []
"""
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


def pod(**spec):
    return {"spec": {"template": {"spec": spec}}}


async def fixed(world, number=1):
    proposal = await world.approve(number)
    assert proposal.state == "verified", (proposal.note, proposal.receipt.error)
    return proposal


@pytest.mark.parametrize("how", [[], ["--server-side"]], ids=["client-side", "server-side"])
async def test_defaults_quantities_order_and_injected_fields_are_no_drift(kube, watch_cluster, how):
    kube.deploy("---".join([WEB, IN_FRONT, SECRET, OTHER_KINDS.replace("NAME", kube.name)]), *how)
    sidecar = pod(containers=[{"name": "mesh", "image": "proxy"}])
    kube.patch("deployment/web", sidecar, "--field-manager=mesh-injector")
    kube("rollout restart deployment/web")
    kube("scale statefulset/db --replicas=0")
    kube.edit("{key: a, operator: Exists}, {key: b,", "{key: b, operator: Exists}, {key: a,")
    kube.edit(
        '{name: A, value: "1"}, {name: B, value: $(A)}',
        '{name: B, value: $(A)}, {name: A, value: "1"}',
    )
    wait_for(lambda: kube.get(f"clusterrole/gathered-{kube.name}")["rules"])

    scanned = await (await watch_cluster()).scan()
    assert (scanned.error, scanned.survey.changes, len(scanned.survey.seen)) == (None, (), 15)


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
    assert re.search(r"kubectl-label on \d+ \w+ \d\d:\d\d UTC, kubectl-patch on", card)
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


async def test_a_kustomization_is_built(kube, watch_cluster):
    kube.write(WEB).write(
        "resources: [all.yaml]\nimages: [{name: shop, newTag: v9}]", "kustomization.yaml"
    )
    world = await watch_cluster()
    await world.scan()
    await fixed(world)
    assert kube.container()["image"] == "shop:v9"


async def test_an_immutable_field_is_a_replacement_and_takes_break_glass(kube, watch_cluster):
    uid = kube.deploy().get("deployment/web")["metadata"]["uid"]
    kube.edit("{app: web}", "{app: shop}")
    kube.edit("image: shop:1", "image: ''")
    world = await watch_cluster()
    assert "image: Required value" in (await world.scan()).error

    kube.edit("image: ''", "image: shop:1")
    await world.scan()
    (proposal,) = await world.proposals("pending")
    assert proposal.plan.changes[0].action == "replace" and proposal.plan.safe == ("service/web",)
    assert "spec.selector.matchLabels.app (forces replacement)" in world.chat.said()
    assert await world.refused(ANA, f"approve {proposal.id}") == "break_glass_required"
    assert (await world.break_glass(proposal.id)).state == "verified"
    assert kube.get("deployment/web")["metadata"]["uid"] != uid


class Journal:
    def __getattr__(self, _):
        return lambda *_: None


@pytest.mark.parametrize("meanwhile", ["edited", "recreated", "created", "only its status"])
async def test_a_change_between_check_and_apply_is_not_overwritten(kube, watch_cluster, meanwhile):
    kube.deploy()
    kube("delete service/web") if meanwhile == "created" else kube.patch(
        "service/web", {"spec": {"type": "LoadBalancer"}}
    )
    async with (await watch_cluster()).ctx.backends["network"].session() as session:
        await session.plan()
        if meanwhile == "only its status":
            status = {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}}
            kube.patch("service/web", status, "--subresource=status")
            await session.apply(Journal())
            assert kube.get("service/web")["spec"]["type"] == "ClusterIP"
            return
        if meanwhile == "edited":
            kube("label service/web mine=yes")
        else:
            kube("delete service/web --ignore-not-found")
            kube("create service loadbalancer web --tcp=80")
        with pytest.raises(BackendError, match="changed after it was checked"):
            await session.apply(Journal())
    assert kube.get("service/web")["spec"]["type"] == "LoadBalancer"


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
    assert "'Kind' is missing" in (await world.scan()).error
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


async def test_a_look_that_fails_or_covers_nothing_is_never_clean(kube, watch_cluster, plane):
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
        fields.wanted(live, {"spec": {"refs": [{"name": "a"}]}}, fields.HANDS)["spec"]
        == live["spec"]
    )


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
