"""Drift is accepted into a release's values files."""

import subprocess

import pytest

from driftgate_adapters.backends.helm import value_keys
from driftgate_adapters.backends.kubernetes.edits import Edit
from tests.support.cluster import Release
from tests.support.world import OLGA, team

TEMPLATE = """
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {app.kubernetes.io/version: {{ .Values.image.tag | quote }} }
spec:
  replicas: {{ .Values.replicaCount }}
  selector: {matchLabels: {app: {{ .Release.Name }} }}
  template:
    metadata: {labels: {app: {{ .Release.Name }} }}
    spec:
      containers:
      - name: web
        image: "{{ .Values.image.repository }}:{{ .Values.image.tag }}"
        resources: {{ toJson .Values.resources }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }} }
data: {fixed: always, colour: {{ .Values.colour }} }
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }} }
spec:
  type: {{ .Values.service.type }}
  ports:
  - port: 80
    {{ if eq .Values.service.type "NodePort" }}nodePort: {{ .Values.service.nodePort }}{{ end }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }} }
stringData: {made: {{ randAlphaNum 20 | quote }}, given: {{ .Values.given | quote }} }
"""
DEFAULTS = """
replicaCount: 0
image: {repository: shop, tag: "1"}
resources: {}
colour: blue
service: {type: ClusterIP, nodePort: 29999}
given: nothing-yet
"""
COMMON = 'image:\n  tag: "2"  # for everyone\n'


class Chart(Release):
    """Its releases read common.yaml, and then a file of their own."""

    def __init__(self, kube):
        super().__init__(kube)
        kube.write(TEMPLATE, "templates/all.yaml").write(DEFAULTS, "values.yaml")
        kube.write(COMMON, "common.yaml").write("# Production.\n", "shop.yaml")
        subprocess.run(["git", "init", "-q"], cwd=kube.path, check=True)

    def files(self, name):
        return [str(self.kube.path / f"{each}.yaml") for each in ("common", name)]

    def install(self, name, *flags):
        values = [f"--values={path}" for path in self.files(name)]
        self.kube.run(self.binary, "upgrade", "-i", name, str(self.kube.path), *values, *flags)

    def target_for(self, release, name="network"):
        keys = f'chart = "{self.kube.path}"\nvalues = {self.files(release)}'
        return self.target(name, extra=keys).replace('"shop"', f'"{release}"')

    async def accept(self, world):
        await world.scan()
        patch = (await world.ok(OLGA, "accept network")).data["patch"]
        self._apply(patch["diff"])
        return patch

    def _apply(self, diff):
        subprocess.run(["git", "apply"], input=diff.encode(), cwd=self.kube.path, check=True)

    def read(self, name):
        return (self.kube.path / name).read_text()


@pytest.mark.slow
async def test_values_set_by_hand_go_into_the_file_that_sets_them(kube, make_world):
    chart = Chart(kube)
    chart.install("shop")
    world = await make_world(team() + chart.target_for("shop"))
    await world.scan()
    chart.install("shop", "--set=given=by-hand-SECRET")
    await world.scan()
    assert "the secret in given" in str((await world.say(OLGA, "accept network")).refusal)
    assert b"by-hand-SECRET" not in world.stored_bytes()

    chart.install("shop", "--set-string=image.tag=3,colour=red,spare.depth=2")
    patch = await chart.accept(world)
    assert patch["proved"] and not patch["left"] and len(patch["done"]) == 3
    assert chart.read("common.yaml") == COMMON.replace("2", "3")
    assert chart.read("shop.yaml") == "# Production.\ncolour: red\nspare:\n  depth: '2'\n"
    assert "spare.depth" in patch["done"]["release/shop"]


@pytest.mark.slow
async def test_live_edits_find_their_values_and_spare_a_shared_file(kube, make_world):
    chart = Chart(kube)
    kube.write("{}\n", "other.yaml")
    chart.install("shop")
    chart.install("other")
    kube("set image deployment/shop web=shop:1.10")
    kube("set resources deployment/shop --limits=memory=1Gi")
    kube.patch("service/shop", {"spec": {"type": "NodePort"}})
    kube.patch("configmap/shop", {"data": {"fixed": "never"}})
    targets = chart.target_for("shop") + chart.target_for("other", "other")
    patch = await chart.accept(await make_world(team() + targets))
    assert patch["proved"] and "the next fix changes release/shop" in patch["proof"]
    assert "no value of the chart was found that sets data.fixed" in patch["left"]["configmap/shop"]
    assert "version label of deployment/shop follows" in patch["done"]["deployment/shop"]
    assert "externalTrafficPolicy" not in patch["done"]["service/shop"]
    port = kube.get("service/shop")["spec"]["ports"][0]["nodePort"]
    assert chart.read("common.yaml") == COMMON
    assert chart.read("shop.yaml") == (
        f"# Production.\nservice:\n  type: NodePort\n  nodePort: {port}\n"
        "image:\n  tag: '1.10'\nresources:\n  limits:\n    memory: 1Gi\n"
    )


POD = ("spec", "template", "spec", "containers", {"name": "api"})
VALUES = {
    "revisions": 1,
    "worker": {"replicas": 1, "env": {}},
    "api": {
        "replicaCount": 1,
        "image": {"registry": "a.example", "repository": "shop/api", "tag": ""},
        "env": {"A": "1"},
        "extraArgs": [],
        "annotations": {},
        "podAnnotations": {},
        "level": "info",
    },
}


@pytest.mark.parametrize(
    ("path", "live", "old", "best"),
    [
        (("spec", "replicas"), 4, 1, {"replicaCount": 4}),
        ((*POD, "image"), "a.example/shop/api:2", "a.example/shop/api:1", {"image tag": "2"}),
        (
            (*POD, "image"),
            "b.example:5000/api:1",
            "a.example/shop/api:1",
            {"image registry": "b.example:5000", "image repository": "api"},
        ),
        ((*POD, "env", {"name": "B"}), {"name": "B", "value": "2"}, None, {"env B": "2"}),
        ((*POD, "args"), ["-a", "-b"], ["-a"], {"extraArgs": ["-b"]}),
        ((*POD, "command"), ["run", "--log=debug"], ["run", "--log=info"], {"level": "debug"}),
        (
            ("spec", "template", "metadata", "annotations", "a"),
            "b",
            None,
            {"podAnnotations a": "b"},
        ),
        (("metadata", "annotations", "a"), "b", None, {"annotations a": "b"}),
    ],
)
def test_the_likeliest_key_is_tried_first(path, live, old, best):
    item = {"kind": "Deployment", "metadata": {"name": "shop-api"}}
    first = value_keys.guesses(VALUES, item, Edit(path, live, old))[0]
    assert first == {("api", *key.split()): value for key, value in best.items()}
