"""Drift is accepted into a Kustomize overlay, where a person would write it."""

import subprocess

import pytest

from tests.support.cluster import WEB
from tests.support.world import OLGA, team

pytestmark = pytest.mark.slow

HEAD = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n"
OVERLAY = """\ufeff# Production.
namePrefix: eu-
resources:
  - ../base
  - own.yaml
components: [../shared]
images:
  - name: shop
    newTag: "2"  # released on Friday
patches:
  - path: sizes.yaml
  - target: {kind: Service, name: web}
    patch: |-
      - op: add
        path: /spec/sessionAffinity
        value: ClientIP
""".replace("\n", "\r\n")
SIZES = """spec:
  template:
    spec:
      containers:
        - name: web
          resources:
            limits:
              memory: 2Gi  # it leaks
"""


def layout(kube):
    kube.write(WEB, "base/all.yaml").write("resources: [all.yaml]\n", "base/kustomization.yaml")
    component = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n"
    kube.write(component + "commonAnnotations: {team: shop}\n", "shared/kustomization.yaml")
    kube.write(HEAD + SIZES, "prod/sizes.yaml")
    kube.write(
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: own\ndata:\n  a: b\n  c: d\n",
        "prod/own.yaml",
    )
    (kube.path / "prod/kustomization.yaml").write_bytes(OVERLAY.encode())


def overlay(kube, folder, name="network"):
    return kube.target(name).replace(f'"{kube.path}"', f'"{kube.path / folder}"')


async def accept(world):
    await world.scan()
    return (await world.ok(OLGA, "accept network")).data["patch"]


def apply(kube, patch):
    subprocess.run(["git", "apply"], input=patch["diff"].encode(), cwd=kube.path, check=True)


def edited_files(patch):
    return {line[6:] for line in patch["diff"].splitlines() if line.startswith("+++ ")}


@pytest.fixture
def repository(kube):
    subprocess.run(["git", "init", "-q"], cwd=kube.path, check=True)
    return kube


async def test_each_edit_goes_where_the_overlay_sets_it(repository, make_world):
    layout(kube := repository)
    kube("apply -k", str(kube.path / "prod"))
    kube("set image deployment/eu-web web=shop:3")
    kube("scale deployment/eu-web --replicas=0")
    kube("set resources deployment/eu-web --limits=memory=3Gi")
    kube("set env deployment/eu-web C=3")
    kube("label deployment/eu-web app-")
    kube.patch("service/eu-web", {"spec": {"sessionAffinity": "None"}})
    kube.patch("configmap/eu-own", {"data": {"a": None, "e": "on"}})
    patch = await accept(await make_world(team() + overlay(kube, "prod")))
    assert patch["proved"] and not patch["left"]
    assert all(name.startswith("prod/") for name in edited_files(patch))
    apply(kube, patch)
    written = (kube.path / "prod/kustomization.yaml").read_bytes().decode()
    assert written.startswith("\ufeff# Production.\r\n")
    assert "\n" not in written.replace("\r\n", "")
    assert 'newTag: "3"  # released on Friday' in written and "count: 0" in written
    assert "value: None" in written and "ClientIP" not in written
    assert "memory: 3Gi  # it leaks" in (kube.path / "prod/sizes.yaml").read_text()
    assert (kube.path / "prod/own.yaml").read_text().endswith("data:\n  c: d\n  e: 'on'\n")
    assert "- op: test\n" in (kube.path / "prod/web-deployment-json-patch.yaml").read_text()
    # It exits with 1 if anything differs.
    kube("diff -k", str(kube.path / "prod"))


async def test_a_generated_name_changes_and_secrets_stay_out(repository, make_world):
    kube = repository
    kube.write(WEB.split("---")[0], "all.yaml").write("# Tuning.\nSIZE=1\n", "app.env")
    kube.write("one\n", "motd.txt")
    kustomization = """\
        resources: [all.yaml]
        configMapGenerator:
          - name: settings
            files: [motd.txt]
            envs: [app.env]
            literals:
              - colour=blue
              - shape=round
        secretGenerator:
          - {name: keys, literals: [pin=4711]}
        """
    kube.write(kustomization, "kustomization.yaml")("apply -k", str(kube.path))
    settings, keys = kube("get configmap,secret -oname").split()
    kube.patch(settings, {"data": {"colour": "red", "SIZE": "2", "motd.txt": "two\n"}})
    kube.patch(keys, {"stringData": {"pin": "live-SECRET"}})
    world = await make_world(team() + kube.target())
    patch = await accept(world)
    assert "the next fix creates settings-" in patch["done"][settings]
    assert "restarts the pods of deployment/web" in patch["done"][settings]
    assert f"still use the edited {settings}, so that drift stays open" in patch["proof"]
    assert "drift is gone" not in patch["proof"]
    assert "what differs is secret" in patch["left"][keys]
    assert "4711" not in patch["diff"] and b"live-SECRET" not in world.stored_bytes()
    apply(kube, patch)
    assert "- colour=red\n" in (kube.path / "kustomization.yaml").read_text()
    assert (kube.path / "app.env").read_text() == "# Tuning.\nSIZE=2\n"
    assert (kube.path / "motd.txt").read_text() == "two\n"


async def test_an_edit_that_moves_another_target_is_left_out(repository, make_world):
    layout(kube := repository)
    kube.write("resources: [../prod]\n", "middle/kustomization.yaml")
    dropped = "{apiVersion: v1, kind: ConfigMap, metadata: {name: own}, $patch: delete}"
    canary = f"namePrefix: canary-\nresources: [../middle]\npatches: [{{patch: '{dropped}'}}]\n"
    kube.write(canary, "canary/kustomization.yaml")
    for folder in ("prod", "canary"):
        kube("apply -k", str(kube.path / folder))
    kube("set image deployment/eu-web web=shop:3")
    kube.patch("configmap/eu-own", {"data": {"a": "z"}})
    targets = overlay(kube, "prod") + overlay(kube, "canary", "canary")
    patch = await accept(await make_world(team() + targets))
    assert edited_files(patch) == {"prod/own.yaml"}
    assert "it would also change canary" in patch["left"]["deployment/eu-web"]
    assert "also read by canary, where nothing moves" in patch["proof"]
