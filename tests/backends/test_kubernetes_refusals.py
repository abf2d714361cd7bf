"""Drift that the server refuses to mend, and scans by an account that may only read."""

import json
from types import SimpleNamespace

import pytest

from driftgate_adapters.backends.kubernetes.server_forms import as_stored
from tests.support.cluster import WEB, Release, differences, wait_for
from tests.support.fakes import words
from tests.support.manifests import IN_FRONT, OTHER_KINDS, SECRET
from tests.support.world import ANA, OLGA

STORAGE = """
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: NAME}
provisioner: example.test/none
allowVolumeExpansion: true
parameters: {type: fast}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, labels: {tier: gold}}
spec: {storageClassName: NAME, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  replicas: 0
  revisionHistoryLimit: 4
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store}}
    spec: {containers: [{name: store, image: "store:1"}]}
  volumeClaimTemplates:
  - metadata: {name: disk}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2048Mi}}}
"""
REPLACEABLE = """
apiVersion: v1
kind: Service
metadata: {name: front}
spec: {clusterIP: "", ports: [{port: 80}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: frozen}
immutable: true
data: {colour: blue}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: team}
roleRef: {kind: ClusterRole, name: view}
subjects: [{kind: Group, name: team}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: once, image: "job:1"}]}}}
"""
DEFINITION = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: bases.NAME.test}
spec:
  group: NAME.test
  scope: Namespaced
  names: {plural: bases, kind: Base}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              tier: {type: string, default: small}
              engine:
                type: string
                x-kubernetes-validations: [{rule: self == oldSelf, message: is immutable}]
"""
BASE = "apiVersion: NAME.test/v1\nkind: Base\nmetadata: {name: main}\nspec: {engine: old}\n"
POLICY = """
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAME}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NAME}}
    resourceRules:
    - {apiGroups: ["*"], apiVersions: [v1], operations: [CREATE, UPDATE],
       resources: [configmaps, deployments]}
  validations: [{expression: "false", message: everything is immutable today}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAME}
spec: {policyName: NAME, validationActions: [Deny]}
"""


def blocked(scanned):
    return differences(SimpleNamespace(changes=scanned.survey.unmanaged))


def define_base(kube):
    kube.create(DEFINITION.replace("NAME", kube.name))
    kube(f"wait --for=condition=Established crd/bases.{kube.name}.test")


def grow(kube):
    kube.patch("pvc/data", {"status": {"phase": "Bound"}}, "--subresource=status")
    kube.patch("pvc/data", {"spec": {"resources": {"requests": {"storage": "5Gi"}}}})
    kube.patch("pvc/data", {"status": {"capacity": {"storage": "5Gi"}}}, "--subresource=status")


@pytest.mark.slow
async def test_what_holds_data_is_never_replaced_and_the_rest_of_it_is_fixed(kube, watch_cluster):
    define_base(kube)
    kube.deploy(f"{STORAGE}---\n{BASE}".replace("NAME", kube.name))
    grow(kube)
    kube("label pvc/data tier=lead --overwrite")
    kube.patch("statefulset/store", {"spec": {"minReadySeconds": 9}})
    kube.edit("2048Mi", "3Gi")
    kube.edit("engine: old", "engine: new")
    world = await watch_cluster()

    scanned = await world.scan()
    assert (scanned.result, scanned.error) == ("drifted", None)
    stuck = blocked(scanned)
    assert sorted(stuck.values()) == [('"2Gi"', '"3Gi"'), ('"5Gi"', '"1Gi"'), ('"old"', '"new"')]
    assert set(differences(scanned.survey.plan)) == {
        ("persistentvolumeclaim/data", "metadata.labels.tier"),
        ("statefulset/store", "spec.minReadySeconds"),
    }
    assert "only part of data, store" in scanned.survey.plan.caution
    assert "a volume can't shrink" in world.chat.said()
    reply = await world.ok(OLGA, "scan network")
    assert "a volume can't shrink" in words(reply.message).partition("not part of this fix")[2]
    assert "3 more with nothing to apply" in words(reply.brief)
    ran = await world.approve()
    assert ran.state == "verified" and "the drift is gone" not in ran.note
    assert "persistentvolumeclaim/data" in ran.note.partition("can't fix")[2]

    scanned = await world.scan()
    assert scanned.survey.plan is None and blocked(scanned) == stuck
    findings = {each.address: each.id for each in await world.findings()}
    assert len(findings) == 3

    kube.write("{{- if .Values.data }}\nkind: data\n{{- end }}\n", "a-template.yaml")
    reply = await world.ok(OLGA, f"accept F{findings['persistentvolumeclaim/data']}")
    assert 'storage: "5Gi"' in reply.data["patch"]["diff"]


@pytest.mark.slow
async def test_other_immutable_fields_are_replaced_and_say_so(kube, watch_cluster):
    kube.deploy(f"{STORAGE.split('---')[0]}---{REPLACEABLE}".replace("NAME", kube.name))
    for old, new in (
        ("fast", "slow"),
        ('""', "None"),
        ("blue", "red"),
        ("view", "edit"),
        (":1", ":2"),
    ):
        kube.edit(old, new)
    world = await watch_cluster()

    scanned = await world.scan()
    plan = scanned.survey.plan
    assert [change.action for change in plan.changes] == ["replace"] * 5, scanned.survey
    assert len(differences(plan)) == 5
    assert kube.get("configmap/frozen")["data"] == {"colour": "blue"}
    assert await world.refused(ANA, "approve 1") == "break_glass_required"
    assert (await world.break_glass()).state == "verified"


@pytest.mark.slow
async def test_a_policy_or_a_quota_that_refuses_the_fix_keeps_the_finding(kube, watch_cluster):
    kube.deploy()("set image deployment/web web=shop:2")
    kube("delete service/web configmap/settings")
    kube("create quota none --hard=services=0")
    usage = {"hard": {"services": "0"}, "used": {"services": "0"}}
    kube.patch("quota/none", {"status": usage}, "--subresource=status")
    kube.create(POLICY.replace("NAME", kube.name))

    def is_enforced():
        path = f"/api/v1/namespaces/{kube.name}/configmaps?dryRun=All"
        try:
            kube.plane.call("POST", path, {"metadata": {"name": "probe"}})
        except OSError:
            return True

    wait_for(is_enforced)
    scanned = await (await watch_cluster()).scan()
    assert (scanned.result, scanned.survey.plan) == ("drifted", None), scanned.error
    notes = {change.address: change.note for change in scanned.survey.unmanaged}
    assert "exceeded quota" in notes["service/web"]
    assert "immutable today" in notes["configmap/settings"]
    assert "immutable today" in notes["deployment/web"]
    fields = [path for address, path in blocked(scanned) if address == "deployment/web"]
    assert fields == ["containers[web].image"]


@pytest.mark.slow
async def test_the_view_role_is_enough_to_observe(kube, watch_cluster, plane):
    parts = [WEB, IN_FRONT, SECRET, OTHER_KINDS, STORAGE, REPLACEABLE]
    kube.deploy("---".join(parts).replace("NAME", kube.name))
    kube("create rolebinding look --clusterrole=view --user=limited")
    wait_for(lambda: kube.get("clusterrole/view").get("rules"))
    account = f'kubeconfig = "{plane.config_for("limited")}"'
    world = await watch_cluster(f'mode = "observe"\n{account}')

    scanned = await world.scan()
    assert scanned.result == "clean", (scanned.error, scanned.survey.changes)
    assert "rolebinding/team, which this account may not read" in scanned.survey.unchecked
    # Only the requests that the server copies from a Pod's limits are in doubt.
    assert all(
        "pod/lone" in text and "," not in text
        for text in scanned.survey.unchecked
        if "defaults" in text
    )

    kube("set resources deployment/web --limits=cpu=2")
    kube.patch("deployment/web", {"spec": {"revisionHistoryLimit": 2}})
    kube("delete service/front")
    plan = (await world.scan()).survey.plan
    assert plan.addresses == ["deployment/web", "service/front"]
    assert {path for address, path in differences(plan) if address == "deployment/web"} == {
        "containers[web].resources.limits.cpu",
        "spec.revisionHistoryLimit",
    }

    # A target that is meant to fix things offers nothing that its account couldn't apply.
    scanned = await (await watch_cluster(account)).scan()
    assert scanned.survey.plan is None and "rolebinding/team" in scanned.error
    assert [each.address for each in scanned.survey.unmanaged] == [
        "service/front",
        "deployment/web",
    ]


@pytest.mark.parametrize(
    ("field", "live", "declared", "is_same"),
    [
        ("resources.limits.cpu", "500m", 0.5, True),
        ("resources.limits.memory", "1Gi", "1024Mi", True),
        ("resources.limits.memory", "1G", "1Gi", False),
        ("spec.hard.pods", "1k", "1e3", True),
        ("data.limits", "1", "1000m", False),
        ("env.value", "1", "1000m", False),
        ("env.value", None, "", True),
        ("metadata.labels.empty", None, "", False),
        ("metadata.labels.protocol", "TCP", None, False),
        ("spec.hostNetwork", None, False, True),
        ("spec.automountServiceAccountToken", None, False, False),
        ("volumes.emptyDir", None, {}, False),
        ("webhooks.namespaceSelector", {}, None, True),
        ("from.namespaceSelector", {}, None, False),
        ("spec.ports", [{"port": 1, "protocol": "TCP"}], [{"port": 1}], True),
        ("spec.ports", [{"port": 1, "protocol": "UDP"}], [{"port": 1}], False),
        ("spec.clusterIP", "None", None, False),
    ],
)
def test_values_that_the_server_stores_alike(field, live, declared, is_same):
    assert (as_stored(live, declared, tuple(field.split(".")), {}) == live) is is_same


@pytest.mark.slow
async def test_an_object_rendered_in_two_ways_may_be_either(kube, watch_cluster):
    def settings(name, size):
        item = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
        return json.dumps({**item, "data": {"size": size}})

    rendered = [settings("twice", "1"), settings("twice", "2"), settings("once", "1")]
    release = Release(kube).upgrade("\n---\n".join(rendered))
    world = await watch_cluster(target=release.target)
    for size in "12":
        kube.patch("configmap/twice", {"data": {"size": size}})
        scanned = await world.scan()
        assert scanned.result == "clean" and "renders twice" in scanned.survey.unchecked[0]

    for name in ("once", "twice"):
        kube.patch(f"configmap/{name}", {"data": {"size": "3"}})
    assert differences((await world.scan()).survey.plan) == {
        ("configmap/once", "data.size"): ('"3"', '"1"'),
        ("configmap/twice", "data.size"): ('"3"', '"2"'),
    }
    assert (await world.approve()).state == "verified"
