"""A Helm target with a chart: git, the release and the cluster."""

import base64
import gzip
import json

import pytest

from tests.support.cluster import WEB, Release, differences
from tests.support.world import ANA

pytestmark = pytest.mark.slow

CHART = (
    WEB.replace("shop:1", '"shop:{{ .Values.tag }}"')
    + """
---
{{- define "shop.config" }}size={{ .Values.size }}
token={{ randAlphaNum 20 }}
built={{ now | date "2006-01-02" }} as {{ .Release.Revision }}{{ end }}
{{- $old := lookup "v1" "Secret" .Release.Namespace "looked-up" }}
apiVersion: v1
kind: Secret
metadata: {name: generated}
data:
  password: {{ randAlphaNum 24 | b64enc }}
  ca.crt: {{ (genCA "shop" 1).Cert | b64enc }}
  given: {{ .Values.given | b64enc }}
---
apiVersion: v1
kind: Secret
metadata: {name: looked-up}
data:
  password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) $old }}
{{- if .Release.IsInstall }}
---
apiVersion: v1
kind: Secret
metadata: {name: once}
stringData: {password: {{ randAlphaNum 24 | quote }} }
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: mixed}
data:
  app.ini: {{ include "shop.config" . | quote }}
{{- if .Values.extra }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: extra}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: note, annotations: {helm.sh/hook: pre-upgrade}}
"""
)
VALUES = "tag: 1\nsize: small\ngiven: from-git-4f9a1c77\n"


class Chart(Release):
    def __init__(self, kube, major=4, template=CHART):
        super().__init__(kube, major)
        self.values = kube.path.parent / "prod, eu.yaml"
        self.values.write_text(VALUES)
        kube.write(template, "templates/all.yaml")

    def by_hand(self, *flags):
        return self.upgrade(None, f'--values="{self.values}"', *flags)

    def target(self, extra=""):
        keys = f'chart = "{self.kube.path}"\nvalues = "{self.values}"\n{extra}'
        return super().target(extra=keys)

    def secrets(self, *names):
        return [self.kube.get(f"secret/{name}")["data"] for name in names]


def causes(plan):
    return {change.address: change.cause for change in plan.changes}


@pytest.mark.parametrize("major", [3, 4])
async def test_an_upgrade_applies_git_and_keeps_what_the_chart_generated(
    kube, watch_cluster, major
):
    chart = Chart(kube, major).by_hand()
    world = await watch_cluster("", chart.target)
    assert (await world.scan()).result == "clean"
    before = chart.secrets("generated", "looked-up", "once")
    config = kube.get("configmap/mixed")["data"]["app.ini"]

    chart.values.write_text(VALUES.replace("small", "large"))
    kube("set env deployment/web DEBUG=1")
    plan = (await world.scan()).survey.plan
    assert causes(plan) == {
        "release/shop": "code",
        "configmap/mixed": "code",
        "deployment/web": "outside",
    }
    assert plan.unchecked == ("the hook configmap/note",)
    done = await world.approve()
    assert done.state == "verified", done.receipt
    assert chart.secrets("generated", "looked-up", "once") == before
    assert kube.get("configmap/mixed")["data"]["app.ini"] == config.replace("small", "large")
    assert "DEBUG" not in str(kube.container()) and kube.get("configmap/note")
    everything = world.chat.said() + world.stored_bytes().decode("latin-1")
    token = config.split("token=")[1][:20]
    assert token not in everything and "from-git-4f9a1c77" not in everything


async def test_values_set_by_hand_are_drift_and_the_fix_is_whole_and_revertible(
    kube, watch_cluster
):
    chart = Chart(kube).by_hand()
    world = await watch_cluster("", chart.target)
    await world.scan()
    chart.by_hand("--set=tag=9,extra=true,given=by-hand-83bd02e1")
    plan = (await world.scan()).survey.plan
    assert set(causes(plan).values()) == {"outside"}
    assert differences(plan)["deployment/web", "containers[web].image"] == ('"shop:9"', '"shop:1"')
    assert [each.address for each in plan.changes if each.action == "delete"] == ["configmap/extra"]
    assert plan.envelope.reversibility == "recoverable" and "keeps configmap/kept" in plan.reach

    await world.ok(ANA, "mute deployment/web")
    await world.scan()
    assert "also changes deployment/web" in (await world.proposal(2)).plan.caution
    done = await world.approve(2)
    assert done.state == "verified", done.receipt
    assert kube.container()["image"] == "shop:1" and "extra" not in kube("get configmaps")
    assert b"by-hand-83bd02e1" not in world.stored_bytes()

    await world.run("revert 2")
    assert differences((await world.proposal(3)).plan)["release/shop", "revision"] == ("3", "2")


async def test_a_missing_release_is_installed_and_a_stuck_install_has_a_way_out(
    kube, watch_cluster
):
    chart = Chart(kube)
    world = await watch_cluster('stuck_after = "0s"', chart.target)
    assert "release/shop" in (await world.scan()).survey.plan.addresses
    done = await world.approve()
    assert done.state == "verified", done.receipt

    record = "secret/sh.helm.release.v1.shop.v1"
    packed = base64.b64decode(base64.b64decode(kube.get(record)["data"]["release"]))
    stored = json.loads(gzip.decompress(packed))
    stored["info"]["status"] = "pending-install"
    repacked = base64.b64encode(gzip.compress(json.dumps(stored).encode())).decode()
    labels = {"status": "pending-install"}
    kube.patch(record, {"stringData": {"release": repacked}, "metadata": {"labels": labels}})
    [symptom] = (await world.scan()).survey.symptoms
    assert symptom.summary == "stuck release" and "rollback to revision 1" in str(symptom)
    await world.ok(ANA, "fix release/shop")
    assert (await world.approve(2)).state == "verified" and await world.findings() == []


HOOK = """
---
apiVersion: v1
kind: Secret
metadata: {name: hooked, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
stringData: {password: {{ randAlphaNum 24 | quote }} }
"""
BAD_HOOK = """
---
apiVersion: v1
kind: ConfigMap
metadata: {name: Not_Valid, annotations: {helm.sh/hook: post-upgrade}}
"""


async def test_an_upgrade_that_would_rotate_is_refused_and_one_that_fails_says_what_it_left(
    kube, watch_cluster
):
    chart = Chart(kube, template=WEB + HOOK).by_hand()
    world = await watch_cluster("", chart.target)
    chart.values.write_text("tag: 2\n")
    survey = (await world.scan()).survey
    assert survey.plan is None and "secret/hooked would get new" in survey.unmanaged[0].note

    kube.write(WEB + BAD_HOOK, "templates/all.yaml")
    await world.scan()
    done = await world.approve()
    assert done.state == "failed" and "Revision 2 is failed" in done.receipt.error
    assert "A revert goes back to revision 1" in done.receipt.error


@pytest.mark.parametrize(
    ("path", "gaps"),
    [
        ("charts/part/crds/once.yaml", ("the definitions in the chart's crds folder",)),
        ("charts/part/templates/crds/once.yaml", ()),
    ],
)
async def test_the_crds_folder_of_a_dependency_is_a_gap(kube, watch_cluster, path, gaps):
    kube.write("apiVersion: v2\nname: part\nversion: 1.0.0\n", "charts/part/Chart.yaml")
    kube.write("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: once}\n", path)
    world = await watch_cluster("", Chart(kube, template=WEB).by_hand().target)
    assert (await world.scan()).survey.unchecked == gaps


@pytest.mark.parametrize("major", [3, 4])
async def test_edits_that_helm_cannot_write_over_fail_no_upgrade_or_rollback(
    kube, watch_cluster, major
):
    def edit_by_hand():
        for what, path, value in (
            ("service/web", "/spec/ports/0/port", 8080),
            ("deployment/web", f"{container}/readinessProbe", {"exec": {"command": ["true"]}}),
        ):
            kube.patch(what, [{"op": "replace", "path": path, "value": value}], "--type=json")

    def state():
        ports = [each["port"] for each in kube.get("service/web")["spec"]["ports"]]
        return kube.container()["image"], ports, "exec" in kube.container()["readinessProbe"]

    container = "/spec/template/spec/containers/0"
    chart = Chart(kube, major).by_hand("--set=tag=9")
    world = await watch_cluster("", chart.target)
    edit_by_hand()
    generation = kube.get("deployment/web")["metadata"]["generation"]
    await world.scan()
    done = await world.approve()
    assert done.state == "verified", done.receipt
    assert state() == ("shop:1", [80], False)
    # The new image was a write of its own: it waited for Helm, and so for its hooks.
    assert kube.get("deployment/web")["metadata"]["generation"] == generation + 2

    edit_by_hand()
    await world.run("revert 1")
    done = await world.approve(2)
    assert done.state == "verified", done.receipt
    assert state() == ("shop:9", [80], False)


def failing_hook(when):
    return f"""
---
apiVersion: v1
kind: ConfigMap
metadata: {{name: migrate, annotations: {{helm.sh/hook: {when}}}}}
data: {{not a key: x}}
"""


@pytest.mark.parametrize("major", [3, 4])
async def test_undoing_such_an_edit_puts_no_new_code_ahead_of_a_hook(kube, watch_cluster, major):
    def probe(port):
        return WEB.replace("{httpGet: {port: 80}}", f"{{httpGet: {{port: {port}}}}}")

    chart = Chart(kube, major, probe(80)).by_hand()
    world = await watch_cluster("", chart.target)
    path = "/spec/template/spec/containers/0/readinessProbe"
    by_hand = [{"op": "replace", "path": path, "value": {"exec": {"command": ["true"]}}}]
    kube.patch("deployment/web", by_hand, "--type=json")
    kube.write(probe(9090) + failing_hook("pre-upgrade"), "templates/all.yaml")
    await world.scan()
    done = await world.approve()
    assert done.state == "failed" and "undid the edits" in done.receipt.output
    now = kube.container()["readinessProbe"]
    assert now["httpGet"]["port"] == 80 and "exec" not in now


@pytest.mark.parametrize("major", [3, 4])
@pytest.mark.parametrize(
    ("added", "declared"),
    [
        (
            {
                "volumes": [{"name": "conf", "emptyDir": {}}],
                "containers/0/volumeMounts": [{"name": "conf", "mountPath": "/conf"}],
            },
            "        volumeMounts: [{name: conf, mountPath: /conf}]\n"
            "      volumes: [{name: conf, configMap: {name: settings}}]\n",
        ),
        (
            {"containers/0/lifecycle": {"preStop": {"exec": {"command": ["true"]}}}},
            "        lifecycle: {preStop: {httpGet: {port: 80}}}\n",
        ),
    ],
    ids=["volume", "lifecycle"],
)
async def test_a_block_added_by_hand_and_then_declared_differently_is_upgraded(
    kube, watch_cluster, major, added, declared
):
    world = await watch_cluster("", Chart(kube, major, WEB).by_hand().target)
    by_hand = [
        {"op": "add", "path": f"/spec/template/spec/{path}", "value": value}
        for path, value in added.items()
    ]
    kube.patch("deployment/web", by_hand, "--type=json")
    last_line = "        readinessProbe: {httpGet: {port: 80}}\n"
    kube.write(WEB.replace(last_line, last_line + declared), "templates/all.yaml")
    await world.scan()
    done = await world.approve()
    assert done.state == "verified", done.receipt


async def test_a_clash_is_undone_when_no_revision_has_succeeded(kube, watch_cluster):
    chart = Chart(kube, 4, WEB + failing_hook("post-install"))
    with pytest.raises(AssertionError):
        chart.by_hand()
    world = await watch_cluster("", chart.target)
    path = "/spec/template/spec/containers/0/readinessProbe"
    by_hand = [{"op": "replace", "path": path, "value": {"exec": {"command": ["true"]}}}]
    kube.patch("deployment/web", by_hand, "--type=json")
    kube.write(WEB, "templates/all.yaml")
    await world.scan()
    done = await world.approve()
    assert done.state == "verified", done.receipt


async def test_undoing_a_clash_removes_no_more_than_was_reviewed(kube, watch_cluster):
    world = await watch_cluster("", Chart(kube, 4, WEB).by_hand().target)
    path = "/spec/template/spec/containers/0/env/-"
    by_hand = [{"op": "add", "path": path, "value": {"name": "DB", "value": "db.internal"}}]
    kube.patch("deployment/web", by_hand, "--type=json")
    declared = {"name": "DB", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "db"}}}
    template = WEB.replace("value: $(A)}]", f"value: $(A)}}, {declared}]")
    kube.write(template + failing_hook("pre-upgrade"), "templates/all.yaml")
    await world.scan()
    assert (await world.approve()).state == "failed"
    assert kube.container()["env"][-1] == declared


@pytest.mark.parametrize("major", [3, 4])
async def test_a_failed_rollback_does_not_make_a_failed_upgrade_the_way_back(
    kube, watch_cluster, major
):
    chart = Chart(kube, major, WEB.replace("shop:1", '"shop:{{ .Values.tag }}"')).by_hand()
    with pytest.raises(AssertionError, match="UPGRADE FAILED"):
        chart.by_hand("--set=tag=broken", "--wait", "--timeout=1s")
    port = [{"op": "replace", "path": "/spec/ports/0/port", "value": 8080}]
    kube.patch("service/web", port, "--type=json")
    with pytest.raises(AssertionError, match="is invalid"):
        kube.run(chart.binary, "rollback", "shop", "1")
    history = json.loads(kube.run(chart.binary, "history", "shop", "--output=json"))
    assert [each["status"] for each in history] == ["deployed", "superseded", "failed"]
    world = await watch_cluster("", chart.target)
    plan = (await world.run("run helm-rollback network")).plan
    assert differences(plan)["release/shop", "revision"] == ("3", "1")
    assert (await world.approve()).state == "verified"
    asked = await world.run("run helm-rollback network revision=2")
    assert "status of revision 2 is failed" in asked.plan.caution
