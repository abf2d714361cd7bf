"""Telling drift from what controllers and the server write, whatever name a client gives itself."""

import base64
import json

import pytest

from tests.support.admission import mutating_deployments
from tests.support.cluster import WEB, Release, differences
from tests.support.fakes import words
from tests.support.world import fixed

SCRIPT = "--field-manager=OpenAPI-Generator"
NO_REPLICAS = WEB.replace("  replicas: 2\n", "")
WITH_INIT = WEB.replace(
    "      containers:",
    "      initContainers: [{name: fetch, image: a}, {name: unpack, image: a}]\n      containers:",
)
# None of these matches a request, so the server never calls them.
WEBHOOKS = """
apiVersion: admissionregistration.k8s.io/v1
kind: KINDWebhookConfiguration
metadata: {name: NAME}
webhooks:
- name: check.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 5
  clientConfig: {service: {name: hook, namespace: NAME}, BUNDLE}
"""
CONVERTED = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.NAME.example.com}
spec:
  group: NAME.example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {service: {name: hook, namespace: NAME}}
"""
AGGREGATED = """
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.api.NAME.example.com}
spec:
  group: api.NAME.example.com
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {name: absent, namespace: NAME}
"""
AUTOSCALER = """
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 3
  maxReplicas: 5
  metrics:
  - {type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1024Mi}}}
  - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}
"""
KEDA = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: scaledobjects.keda.sh}
spec:
  group: keda.sh
  scope: Namespaced
  names: {kind: ScaledObject, plural: scaledobjects}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""


def pod(**spec):
    return {"spec": {"template": {"spec": spec}}}


def pod_spec(kube):
    return kube.get("deployment/web")["spec"]["template"]["spec"]


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def pem(body):
    return encoded(f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n")


def webhooks(kube, kind="Validating", bundle=""):
    return WEBHOOKS.replace("KIND", kind).replace("NAME", kube.name).replace("BUNDLE", bundle)


def put(kube, what, path, value, *flags):
    kube.patch(what, [{"op": "add", "path": path, "value": value}], "--type=json", *flags)


def swap(kube, what, path, *flags):
    kube.patch(
        what, [{"op": "move", "from": f"{path}/0", "path": f"{path}/1"}], "--type=json", *flags
    )


@pytest.fixture(params=["manifests", pytest.param("helm", marks=pytest.mark.slow)])
def deployed(request, kube, watch_cluster):
    """Deploys a text with kubectl or as a release, and gives a world that watches it."""

    async def make(text, extra=""):
        if request.param == "manifests":
            kube.deploy(text)
            return await watch_cluster(extra)
        release = Release(kube).upgrade(text)
        kube.settled()
        return await watch_cluster(extra, release.target)

    return make


@pytest.mark.slow
async def test_zero_replicas_a_new_order_and_a_scripts_sidecar_are_fixed(kube, deployed):
    world = await deployed(WITH_INIT.replace("  replicas: 2\n", ""))
    kube.patch(
        "deployment/web", pod(containers=[{"name": "mesh", "image": "p"}]), "--field-manager=mesh"
    )
    scanned = await world.scan()
    assert (scanned.result, scanned.survey.unchecked) == (
        "clean",
        ("fields written by mesh, which may be a controller: deployment/web containers[mesh]",),
    )
    before = pod_spec(kube)

    swap(kube, "deployment/web", "/spec/template/spec/initContainers")
    swap(kube, "deployment/web", "/spec/template/spec/containers/1/env")
    root = {"name": "root", "image": "sh", "securityContext": {"privileged": True}}
    kube.patch("deployment/web", pod(containers=[root]), SCRIPT)
    kube("scale deployment/web --replicas=0")
    for _ in range(2):
        (change,) = (await world.scan()).survey.changes
    assert change.weakens == ("a privileged container (root)",) and len(change.diffs) == 4
    (card,) = map(words, world.chat.top())
    for line in (
        "spec.replicas: 0 → 1",
        "containers[web].env (order): B, A → A, B",
        "initContainers (order): unpack, fetch → fetch, unpack",
        "- containers[root]:",
    ):
        assert line in card

    await fixed(world)
    assert pod_spec(kube) == before and len(kube.settled().pods()) >= 1
    assert await world.findings() == []


@pytest.mark.slow
async def test_a_revert_and_an_accept_bring_the_edited_order_back(kube, watch_cluster):
    kube.deploy(WEB.replace("env: [", "env: [{name: FIRST, value: x}, "))
    edited = [
        {"name": name, "value": value} for name, value in (("B", "$(A)"), ("X", "x"), ("A", "1"))
    ]
    put(kube, "deployment/web", "/spec/template/spec/containers/0/env", edited)
    world = await watch_cluster()
    await world.scan()
    await fixed(world)
    assert [it["name"] for it in kube.container()["env"]] == ["FIRST", "A", "B"]
    await world.run("revert 1")
    await fixed(world, 2)
    assert kube.container()["env"] == edited

    await world.scan()
    async with world.session() as session:
        await session.plan()
        rewrite = await session.rewrite(["deployment/web"])
    for path, text in rewrite.files.items():
        path.write_text(text)
    assert (await world.scan()).result == "clean"


@pytest.mark.slow
@pytest.mark.parametrize("manager", ["kubectl-patch", "some-operator"])
async def test_an_injected_ca_bundle_is_no_drift_and_survives_a_fix(kube, deployed, manager, plane):
    tls = "apiVersion: v1\nkind: Secret\nmetadata: {name: tls}\ndata: {tls.crt: ''}\n"
    texts = [WEB, webhooks(kube), webhooks(kube, "Mutating", "caBundle: Cg=="), CONVERTED, tls]
    world = await deployed("---\n".join(texts).replace("NAME", kube.name))
    certificate = base64.b64encode(plane.certificate.read_bytes()).decode()
    places = {
        f"validatingwebhookconfiguration/{kube.name}": "/webhooks/0/clientConfig/caBundle",
        f"mutatingwebhookconfiguration/{kube.name}": "/webhooks/0/clientConfig/caBundle",
        f"crd/gadgets.{kube.name}.example.com": "/spec/conversion/webhook/clientConfig/caBundle",
        "secret/tls": "/data/tls.crt",
    }
    for what, path in places.items():
        put(kube, what, path, certificate, f"--field-manager={manager}")
    scanned = await world.scan()
    assert (scanned.result, scanned.survey.unchecked) == ("clean", ())

    for what in places:
        kube(f"label {what} hot=fix")
        if "webhook" in what:
            put(kube, what, "/webhooks/0/timeoutSeconds", 30)
    assert len((await world.scan()).survey.changes) == 4
    await fixed(world)
    assert all(certificate in json.dumps(kube.get(what)) for what in places)


@pytest.mark.slow
async def test_an_api_service_that_is_down_costs_only_its_own_kinds(kube, watch_cluster):
    name = f"apiservice/v1.api.{kube.name}.example.com"
    kube.deploy(AGGREGATED.replace("NAME", kube.name))
    try:
        put(kube, name, "/spec/caBundle", pem("one"))
        world = await watch_cluster()
        assert (await world.scan()).result == "clean"
        kube.write(
            f"apiVersion: api.{kube.name}.example.com/v1\nkind: A\nmetadata: {{name: a}}", "a.yml"
        )
        kube(f"label {name} hot=fix")
        scanned = await world.scan()
        assert scanned.error.startswith("a.api.") and scanned.survey.plan.addresses == [name]
    finally:
        kube(f"delete {name}")


@pytest.mark.slow
async def test_a_declared_certificate_is_drift_by_hand_and_a_gap_otherwise(kube, watch_cluster):
    kube.deploy(webhooks(kube, bundle=f"caBundle: {pem('declared')}"))
    what, path = f"validatingwebhookconfiguration/{kube.name}", "/webhooks/0/clientConfig/caBundle"
    world = await watch_cluster()
    put(kube, what, path, pem("rotated"), "--field-manager=rotator")
    scanned = await world.scan()
    assert scanned.result == "clean" and "written by rotator" in scanned.survey.unchecked[0]
    put(kube, what, path, pem("by hand"))
    await world.scan()
    await fixed(world)
    assert kube.get(what)["webhooks"][0]["clientConfig"]["caBundle"] == pem("declared")


@pytest.mark.slow
async def test_an_order_that_means_nothing_is_no_drift_and_no_fix_rolls_for_it(kube, deployed):
    both = "[{key: a, operator: Exists}, {key: b, operator: Exists}]"
    tolerant = WEB.replace("      containers:", f"      tolerations: {both}\n      containers:")
    world = await deployed(f"{tolerant}---{AUTOSCALER}")
    swap(kube, "hpa/web", "/spec/metrics")
    swap(kube, "deployment/web", "/spec/template/spec/tolerations")
    assert (await world.scan()).result == "clean"

    kube("label deployment/web hot=fix")
    put(kube, "hpa/web", "/spec/metrics/0/resource/target/averageUtilization", 99)
    before = pod_spec(kube)
    assert set((await world.scan()).survey.plan.addresses) == {
        "deployment/web",
        "horizontalpodautoscaler/web",
    }
    await fixed(world)
    assert pod_spec(kube) == before and "99" not in str(kube.get("hpa/web")["spec"])


@pytest.mark.slow
async def test_zero_under_an_autoscaler_goes_to_its_minimum_and_stays_there(kube, watch_cluster):
    text, how = f"{NO_REPLICAS}---{AUTOSCALER}", ("--server-side", "--field-manager=ci")
    kube.deploy(text, *how)("scale deployment/web --replicas=0")
    world = await watch_cluster()
    assert list(differences((await world.scan()).survey.plan).values()) == [("0", "3")]
    await fixed(world)
    assert kube.deploy(text, *how).get("deployment/web")["spec"]["replicas"] == 3


@pytest.mark.slow
@pytest.mark.parametrize("text", [WEB, NO_REPLICAS], ids=["declared", "left out"])
async def test_zero_is_kedas_only_where_keda_may_go_to_zero(kube, watch_cluster, plane, text):
    kube("apply -f -", given=KEDA)
    try:
        kube("wait --for=condition=Established crd/scaledobjects.keda.sh")
        scaled = {
            "apiVersion": "keda.sh/v1alpha1",
            "kind": "ScaledObject",
            "metadata": {"name": "web"},
        }
        kube.create(json.dumps({**scaled, "spec": {"scaleTargetRef": {"name": "web"}}}))
        kube.deploy(text)("scale deployment/web --replicas=0")
        kube("create role bot --verb=get,patch --resource=deployments,services,configmaps")
        kube("create rolebinding bot --role=bot --user=limited")
        blind = await watch_cluster(f'kubeconfig = "{plane.config_for("limited")}"')
        scanned = await blind.scan()
        assert scanned.result == "clean" and "ScaledObjects" in scanned.survey.unchecked[0]
        world = await watch_cluster()
        scanned = await world.scan()
        assert (scanned.result, scanned.survey.unchecked) == ("clean", ())
        kube.patch("scaledobject/web", {"spec": {"minReplicaCount": 1}}, "--type=merge")
        assert (await world.scan()).result == "drifted"
    finally:
        kube("delete crd/scaledobjects.keda.sh")


def web(**fields):
    return pod(containers=[{"name": "web", **fields}])


UNSAFE = {
    "two host namespaces": ("deployment/web", pod(hostNetwork=True, hostPID=True)),
    "a mounted host folder": (
        "deployment/web",
        pod(
            volumes=[{"name": "host", "hostPath": {"path": "/"}}],
            containers=[{"name": "web", "volumeMounts": [{"name": "host", "mountPath": "/host"}]}],
        ),
    ),
    "root": ("deployment/web", web(securityContext={"runAsUser": 0})),
    "root allowed": ("deployment/web", web(securityContext={"runAsNonRoot": False})),
    "a capability": ("deployment/web", web(securityContext={"capabilities": {"add": ["NET_RAW"]}})),
    "a command": ("deployment/web", web(command=["sh"])),
    "another account": ("deployment/web", pod(serviceAccountName="admin")),
    "a pause": ("deployment/web", {"spec": {"paused": True}}),
    "a node port": ("service/web", {"spec": {"type": "NodePort"}}),
    "an open policy": ("networkpolicy/closed", {"spec": {"ingress": [{}]}}),
}
CLOSED = """
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed}
spec: {podSelector: {}, policyTypes: [Ingress]}
"""


@pytest.mark.slow
@pytest.mark.parametrize("addition", UNSAFE)
async def test_an_unsafe_addition_goes_and_what_is_beside_it_stays(kube, watch_cluster, addition):
    what, patch = UNSAFE[addition]
    kube.deploy(f"{WEB}---{CLOSED}")(f"annotate {what} note=kept {SCRIPT}")
    before = kube.get(what)["spec"]
    kube.patch(what, patch, SCRIPT)
    world = await watch_cluster()
    assert (await world.scan()).survey.plan.addresses == [what]
    assert "fields written by OpenAPI-Generator" in (await fixed(world)).note
    now = kube.get(what)
    assert now["spec"] == before and now["metadata"]["annotations"]["note"] == "kept"


@pytest.mark.slow
async def test_a_controllers_sidecar_and_hardening_outlast_a_privilege_added_to_them(
    kube, deployed
):
    world = await deployed(WEB)
    hardened = {"securityContext": {"readOnlyRootFilesystem": True}}
    injected = pod(
        containers=[{"name": "web", **hardened}, {"name": "mesh", "image": "p", **hardened}]
    )
    kube.patch("deployment/web", injected, "--field-manager=mesh")
    before = pod_spec(kube)
    privileged = [{"name": it, "securityContext": {"privileged": True}} for it in ("web", "mesh")]
    kube.patch(
        "deployment/web", pod(containers=privileged), "--field-manager=kube-controller-manager"
    )
    assert [(await world.scan()).result for _ in range(2)] == ["drifted", "drifted"]
    await fixed(world)
    assert pod_spec(kube) == before


@pytest.mark.slow
async def test_only_the_targets_own_controllers_may_weaken_and_that_is_named(kube, watch_cluster):
    kube.deploy().patch(
        "deployment/web", web(securityContext={"privileged": True}), "--field-manager=cni"
    )
    scanned = await (await watch_cluster('controllers = "cni"')).scan()
    (gap,) = scanned.survey.unchecked
    assert scanned.result == "clean" and "cni" in gap and "securityContext.privileged" in gap


@pytest.mark.slow
async def test_a_finding_does_not_close_when_an_unknown_client_takes_its_field(kube, watch_cluster):
    kube.deploy()("set env deployment/web DEBUG=1")
    world = await watch_cluster()
    await world.scan()
    kube(f"set env deployment/web DEBUG=2 {SCRIPT}")
    assert list(differences((await world.scan()).survey.plan).values()) == [('"2"', None)]
    await fixed(world, 2)


@pytest.mark.slow
async def test_without_managed_fields_additions_are_still_found_or_named(kube, watch_cluster):
    kube.deploy()("label deployment/web hot=fix")
    kube.patch("deployment/web", pod(hostPID=True))
    put(kube, "deployment/web", "/metadata/managedFields", [{}])
    survey = (await (await watch_cluster()).scan()).survey
    assert list(differences(survey.plan)) == [("deployment/web", "hostPID")]
    (gap,) = survey.unchecked
    assert gap.endswith("no record of: deployment/web metadata.labels.hot")


@pytest.mark.slow
async def test_the_defaults_of_an_unknown_deployer_are_no_gap(kube, watch_cluster):
    kube.write(WEB)("create -f", str(kube.path), SCRIPT)
    scanned = await (await watch_cluster()).scan()
    assert (scanned.result, scanned.survey.unchecked) == ("clean", ())


@pytest.mark.slow
async def test_an_entry_that_takes_a_declared_ones_name_is_drift(kube, watch_cluster):
    kube.deploy(WEB.replace("[{port: 80}]", "[{name: http, port: 80}]"))
    put(kube, "service/web", "/spec/ports/0/port", 81, SCRIPT)
    put(
        kube,
        "deployment/web",
        "/spec/template/spec/containers/0/env/-",
        {"name": "A", "value": "2"},
        SCRIPT,
    )
    world = await watch_cluster()
    await world.scan()
    await fixed(world)
    assert [it["port"] for it in kube.get("service/web")["spec"]["ports"]] == [80]
    assert [it["value"] for it in kube.container()["env"]] == ["1", "$(A)"]


@pytest.mark.slow
async def test_what_admission_always_adds_is_named_and_no_drift(kube, watch_cluster):
    setup = {"name": "net", "image": "p", "securityContext": {"privileged": True}}

    def inject(deployment):
        names = [it["name"] for it in deployment["spec"]["template"]["spec"]["initContainers"]]
        add = {"op": "add", "path": "/spec/template/spec/initContainers/0", "value": setup}
        return [] if "net" in names else [add]

    with mutating_deployments(kube, inject):
        kube.deploy(WITH_INIT)
        world = await watch_cluster()
        scanned = await world.scan()
        assert (scanned.result, scanned.survey.unchecked) == (
            "clean",
            ("unsafe fields that admission adds: deployment/web initContainers[net]",),
        )
        swap(kube, "deployment/web", "/spec/template/spec/containers/0/env")
        await world.scan()
        await fixed(world)
    assert [it["name"] for it in pod_spec(kube)["initContainers"]] == ["net", "fetch", "unpack"]
