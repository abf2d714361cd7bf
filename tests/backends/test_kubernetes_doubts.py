"""What only looks removed, unchanged or healthy."""

import json

import pytest

from driftgate_adapters.backends.kubernetes import documents, edits, manifests
from driftgate_adapters.backends.kubernetes.documents import Sort
from driftgate_adapters.backends.kubernetes.readiness import State, after_write
from driftgate_adapters.backends.kubernetes.server_forms import as_stored
from driftgate_core.model.envelope import Impact
from tests.support.argocd import item
from tests.support.cluster import WEB, Kube
from tests.support.world import team


def plain(name, kind="ConfigMap"):
    return f"apiVersion: v1\nkind: {kind}\nmetadata:\n  name: {name}\n"


def joined(*manifests):
    return "---\n".join(manifests)


async def notes(world):
    await world.scan()
    return {each.address: each.subject.note for each in await world.findings()}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("helm-values.yaml", plain("one") + "  stray: [\n"),
        ("helm-values.yaml", plain("one").replace("kind: ConfigMap\n", "")),
        ("helm-values.yaml", f"<<<<<<< HEAD\n---\n{plain('one')}---\n=======\n>>>>>>> main\n"),
        ("settings.yaml", plain("one") + "---\ndata: {size: '1'}\n"),
    ],
    ids=["syntax", "no kind", "conflict", "stray separator"],
)
def test_a_damaged_manifest_is_not_taken_for_something_else(name, text):
    assert Sort.BROKEN in [each.sort for each in documents.in_file(name, text.encode())]


def test_a_file_that_has_only_data_is_no_manifest():
    assert [each.sort for each in documents.in_file("a.yaml", b"data: [1]")] == [Sort.OTHER]


@pytest.mark.parametrize(
    ("version", "kind", "matters"),
    [
        ("networking.k8s.io/v1", "NetworkPolicy", False),
        ("policy.networking.k8s.io/v1alpha1", "AdminNetworkPolicy", True),
    ],
)
def test_the_order_of_rules_counts_where_the_first_match_wins(version, kind, matters):
    rules = [{"action": "Deny"}, {"action": "Allow"}]
    one, other = (
        {"apiVersion": version, "kind": kind, "spec": {"ingress": each}}
        for each in (rules, rules[::-1])
    )
    assert bool(edits.between(one, other)) is matters


def test_an_init_container_that_was_made_a_sidecar_is_no_default():
    assert as_stored("Always", None, ("spec", "restartPolicy"), {}) == "Always"
    assert as_stored("Always", None, ("initContainers", "restartPolicy"), {}) is None


def test_what_was_unready_and_has_now_failed_is_not_excused():
    def widget(**states):
        conditions = [{"type": kind, "status": str(value)} for kind, value in states.items()]
        head = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}}
        return {**head, "status": {"conditions": conditions}}

    stalled = widget(Ready=False, Stalled=True)
    assert after_write(widget(Ready=False), stalled).state is State.FAILED
    assert after_write(stalled, stalled).state is State.UNKNOWN


async def test_drift_stays_open_when_argo_cd_comes_to_take_the_object_for_a_hook(make_world, argo):
    app = argo.add("shop", item("ConfigMap", "other"), item("ConfigMap", "web", data={"a": "1"}))
    app.live["web"]["data"] = {"a": "2"}
    world = await make_world(team() + argo.target())
    await world.scan()

    app.live["web"]["data"] = {"a": "1"}
    answer = app.json()
    answer["status"]["resources"][1] |= {"hook": True, "status": None}
    app.json = lambda: answer
    assert list(await notes(world)) == ["shop: configmap/web"]


@pytest.mark.slow
async def test_json_keeps_the_escapes_that_yaml_lacks(kube, watch_cluster):
    data = {"face": "\N{GRINNING FACE} a/b", "text": r"\ud83d\ude00 \/"}
    head = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "one"}}
    kube.write(json.dumps({**head, "data": data}).replace("a/b", r"a\/b"), "one.json")
    kube("create -f", str(kube.path))
    scanned = await (await watch_cluster()).scan()
    assert scanned.result == "clean", scanned.error


@pytest.mark.slow
async def test_what_may_be_under_a_hidden_name_is_no_orphan(kube, watch_cluster):
    kube.deploy(joined(plain("stays", "ServiceAccount"), plain("shop-settings")))
    world = await watch_cluster()
    await world.scan()
    kube.write(plain("stays", "ServiceAccount"))
    encrypted = plain("ENC[AES256_GCM,data:a]", "ENC[AES256_GCM,data:b]") + "sops: {version: 3}\n"
    proposed = []
    for files in (
        {"sub/kustomization.yaml": "configMapGenerator: [{name: shop-settings}]\n"},
        {"sub/kustomization.yaml": "namePrefix: shop-\n", "sub/a.yaml": plain("settings")},
        {"template.yaml": plain("{{ .Release.Name }}-settings")},
        {"encrypted.yaml": encrypted},
        {"other-kind.yaml": plain("{{ .Release.Name }}", "Service")},
    ):
        for name, text in files.items():
            kube.write(text, name)
        proposed.append(bool((await world.scan()).survey.plan))
        for name in files:
            (kube.path / name).unlink()
    assert proposed == [False, False, False, False, True]

    kube.write(encrypted, "encrypted.yaml")("delete configmap/shop-settings")
    assert not await notes(world)


CLAIM = (
    plain("files", "PersistentVolumeClaim")
    + "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n"
)
MOUNTS = plain("user", "Pod") + (
    "spec: {containers: [{name: c, image: c}], "
    "volumes: [{name: v, persistentVolumeClaim: {claimName: files}}]}\n"
)


@pytest.mark.slow
async def test_an_orphan_stays_while_what_is_declared_may_need_it(kube, watch_cluster):
    kube.deploy(joined(plain("stays"), plain("old"), CLAIM))
    world = await watch_cluster()
    await world.scan()

    kube.write(joined(plain("stays"), plain("old"), MOUNTS))
    mounted = (await notes(world))["persistentvolumeclaim/files"]
    kube.write(joined(plain("stays"), plain("new") + "dta: {}\n", CLAIM))
    renamed = (await notes(world))["configmap/old"]
    assert [mounted, renamed] == [
        "removed from the manifests, but it is still used by pod/user",
        "removed from the manifests, but configmap/new may replace it, and can't be created",
    ]


@pytest.mark.slow
async def test_an_object_may_move_to_a_target_with_a_broken_file(
    kube, watch_cluster, plane, tmp_path
):
    other = Kube(plane, tmp_path / "other").write(plain("theirs"))
    other.name = kube.name
    kube.deploy(joined(plain("stays"), plain("moves")))
    world = await watch_cluster(target=lambda extra: kube.target() + other.target("other"))
    await world.scan()
    kube.write(plain("stays"))
    await world.scan()
    await world.scan("other")

    other.write(plain("moves"), "moves.yaml").write("kind: [", "broken.yaml")
    assert not (await world.scan()).survey.plan


@pytest.mark.slow
async def test_the_removal_of_a_network_policy_reaches_what_it_guards(kube, watch_cluster):
    policy = plain("deny", "NetworkPolicy").replace("v1", "networking.k8s.io/v1")
    kube.deploy(joined(WEB, policy + "spec: {podSelector: {}}\n"))
    world = await watch_cluster()
    await world.scan()
    kube.write(WEB)
    plan = (await world.scan()).survey.plan
    assert (plan.dependents, plan.envelope.impact) == (("deployment/web",), Impact.SERVICE)


async def test_a_linked_folder_is_named_and_what_it_declares_has_not_left(tmp_path):
    for name in ("shop", "common"):
        (tmp_path / name).mkdir()
    (tmp_path / "common/one.yaml").write_text(plain("one"))
    (tmp_path / "shop/common").symlink_to("../common")
    objects, unread = await manifests.read(None, tmp_path / "shop")
    assert (objects, [*unread.sentences()]) == ([], ["what is behind a link to a folder: common/"])
    assert unread.may_declare("configmap/one") and not unread.may_declare("configmap/two")


def test_the_metadata_that_macos_leaves_beside_a_manifest_is_passed_over():
    content = bytes.fromhex("0005160700020000") + b"Mac OS X        \x00\x02\xff"
    assert [each.sort for each in documents.in_file("._web.yaml", content)] == [Sort.OTHER]
