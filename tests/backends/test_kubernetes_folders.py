"""Folders as people keep them: with other files beside the manifests, and some of those broken."""

import json

import pytest

from driftgate_adapters.backends.kubernetes import documents
from driftgate_adapters.backends.kubernetes.documents import Sort


def settings(name):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {{size: '1'}}\n"


def as_json(name):
    item = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
    return json.dumps({**item, "data": {"size": "1"}}, indent="\t")


ONE = settings("one")
OTHERS = {
    "values.yaml": "kind: Deployment\nspec: {replicas: 2}\n",
    "Chart.yaml": "apiVersion: v2\nname: shop\n",
    "ci.yml": "on: [push]\njobs: {test: {steps: [{run: '${{ env.Make }}'}]}}\n",
    "drone.yml": "kind: pipeline\nsteps: !reference [a, b]\n",
    "sources.yaml": "apiVersion: 1\ndatasources: []\n",
    "package.json": '{"name": "shop"}',
    "tsconfig.json": '{\n// strict\n"strict": true,}',
    "patch.json": '[{"op": "remove", "path": "/spec"}]',
    "patch.yaml": "- {op: add, path: /kind, value: {apiVersion: v1, kind: Pod}}\n",
    "skaffold.yaml": "apiVersion: skaffold/v4beta6\nkind: Config\nmetadata: {name: shop}\n",
}
BROKEN = {
    "syntax.yaml": ONE + "  stray: [\n",
    "no-kind.yaml": ONE.replace("kind: ConfigMap\n", ""),
    "no-version.yaml": ONE.replace("apiVersion", "apiversion"),
    "cut.yaml": "apiVersion: apps/v1\n",
    "tail.yaml": "spec: {replicas: 2}\n",
    "joined.yaml": ONE + settings("two"),
    "conflict.yaml": f"<<<<<<< HEAD\n---\n{ONE}---\n=======\n>>>>>>> main\n",
    "placeholder.yaml": ONE.replace("'1'", "{{ size }}"),
    "rule.yaml": ONE + "note: '{{ .Labels.pod }}'\n  stray: [\n",
    "array.json": f"[{as_json('one')}]",
    "cut.json": as_json("one")[:-5],
    "pointer.yaml": "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
}


@pytest.mark.parametrize(
    ("name", "text", "sort"),
    [
        *((name, text, Sort.OTHER) for name, text in OTHERS.items()),
        *((name, text, Sort.BROKEN) for name, text in BROKEN.items()),
        ("values.yaml", ONE, Sort.MANIFEST),
        ("rule.yaml", ONE + "note: '{{ .Values.pod }}'\n", Sort.MANIFEST),
        ("template.yaml", "{{- if .Values.on }}\n" + ONE + "{{- end }}\n", Sort.UNRENDERED),
        ("template.yaml", ONE.replace("'1'", "{{ .Size }}"), Sort.UNRENDERED),
        ("secret.yaml", ONE + "sops: {version: 3}\n", Sort.UNRENDERED),
    ],
    ids=lambda value: value if "\n" not in str(value) and len(str(value)) < 20 else "",
)
def test_a_file_is_a_manifest_something_else_or_broken(name, text, sort):
    assert [each.sort for each in documents.in_file(name, text.encode())] == [sort]


@pytest.mark.slow
async def test_other_files_are_named_and_manifests_are_read_however_they_were_saved(
    kube, watch_cluster
):
    names = ["bom", "wide", "upper", "listed", "json1", "json2", "mixed", "plain"]
    kube.create("---\n".join(map(settings, names)))
    (kube.path / "bom.yaml").write_bytes(settings("bom").replace("\n", "\r\n").encode("utf-8-sig"))
    (kube.path / "wide.yaml").write_bytes(settings("wide").encode("utf-16"))
    kube.write(settings("upper"), "UPPER.YML")
    kube.write(f'{{"apiVersion": "v1", "kind": "List", "items": [{as_json("listed")}]}}', "l.json")
    kube.write(as_json("json1") + as_json("json2"), "a,b.json")
    kube.write(f"---\n# notes\n---\nreplicas: 2\n--- # next\n{settings('mixed')}", "mixed.yaml")
    kube.write("", "empty.yaml").write(OTHERS["values.yaml"], "values.yaml")
    kube.write(OTHERS["Chart.yaml"], "chart/Chart.yaml").write(ONE, "chart/templates/one.yaml")
    kube.write("resources: [a.yaml]\n", "plain/kustomization.yaml")
    kube.write(settings("plain"), "plain/a.yaml")
    kube.write("resources: [a.yaml]\n", "base/kustomization.yaml").write(ONE, "base/a.yaml")
    kube.write("resources: [../base]\nnamePrefix: prod-\n", "prod/kustomization.yaml")

    scanned = await (await watch_cluster()).scan()
    assert scanned.result == "clean", scanned.error
    assert scanned.survey.seen == {f"configmap/{name}" for name in names}
    assert scanned.survey.unchecked == (
        "what isn't a manifest: empty.yaml, mixed.yaml:4, values.yaml, chart/Chart.yaml, "
        "plain/kustomization.yaml",
        "what has to be rendered or decrypted first: base/, chart/templates/, prod/",
    )


@pytest.mark.slow
async def test_a_broken_manifest_costs_only_itself_and_closes_nothing(kube, watch_cluster):
    kube.write(settings("two"), "two.yaml").deploy(ONE)
    kube("delete configmap/two")
    world = await watch_cluster()
    await world.scan()

    kube.patch("configmap/one", {"data": {"size": "2"}})
    kube.write(settings("two") + "  hunter2: [\n", "two.yaml")
    kube.write(ONE.replace("{name: one}", "{}"), "nameless.yaml")
    kube.write(settings("three").replace("'1'", "*hunter2"), "alias.yaml")
    scanned = await world.scan()
    places = [line.partition(": ")[0] for line in scanned.error.splitlines()]
    assert places == ["two.yaml:5", "alias.yaml:1", "nameless.yaml:1"], scanned.error
    assert "hunter2" not in scanned.error and not scanned.survey.complete
    assert scanned.survey.plan.addresses == ["configmap/one"]
    assert {each.address for each in await world.findings()} == {"configmap/one", "configmap/two"}
