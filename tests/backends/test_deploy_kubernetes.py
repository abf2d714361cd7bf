"""The Kustomization that deploys driftgate, on a real control plane."""

import base64
import json
import os
import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from driftgate_bot.config.load import load
from tests.support.cluster import WEB, Kube, Release, wait_for
from tests.support.processes import LONGEST_STOP, SOCKET_MODE, answers, free_port, server
from tests.support.programs import output, program
from tests.support.repository import Repository
from tests.support.watching import watching
from tests.support.world import ANA, OLGA, PROD, fixed

MANIFESTS = Path(__file__).parents[2] / "manifests"
SAMPLE = MANIFESTS / "kubernetes/driftgate.toml"
REPOSITORY = "https://git.example.com/shop/infra.git"
HELM_TARGET = """
[targets.release]
kind = "helm"
environment = "prod"
namespace = "shop"
release = "shop"
chart = "{chart}"
"""
WORKER = "system:serviceaccount:driftgate:driftgate-worker-prod"


def run(*argv):
    return subprocess.run(argv, capture_output=True, text=True)


def sample(folder, replacements=()):
    text = SAMPLE.read_text()
    for old, new in {"/var/lib/driftgate": folder / "state", **dict(replacements)}.items():
        assert old in text
        text = text.replace(old, str(new))
    return text


@pytest.fixture(scope="module")
def rendered():
    built = output(program("kubectl"), "kustomize", MANIFESTS / "kubernetes")
    return {(it["kind"], it["metadata"]["name"]): it for it in yaml.safe_load_all(built)}


def pod_of(rendered, name):
    return rendered["Deployment", f"driftgate-{name}"]["spec"]["template"]


def test_the_sample_loads_without_the_workers_variables(tmp_path, rendered):
    (tmp_path / "driftgate.toml").write_text(sample(tmp_path))
    (target,) = load(tmp_path / "driftgate.toml").estate.targets.values()
    (container,) = pod_of(rendered, "worker-prod")["spec"]["containers"]
    assert container["args"][-2:] == ["--environment", target.environment]


@pytest.mark.parametrize("name", ["chat", "worker-prod"])
def test_a_pod_has_the_port_and_folders_that_the_sample_names(rendered, name):
    settings, pod = tomllib.loads(SAMPLE.read_text()), pod_of(rendered, name)["spec"]
    (container,) = pod["containers"]
    volumes = {it["name"]: it for it in pod["volumes"]}
    mounted = {it["mountPath"]: volumes[it["name"]] for it in container["volumeMounts"]}
    config = Path(re.search(r"DRIFTGATE_CONFIG=(\S+)", (MANIFESTS / "Dockerfile").read_text())[1])
    files = rendered["ConfigMap", mounted[str(config.parent)]["configMap"]["name"]]["data"]
    assert files == {config.name: SAMPLE.read_text()}
    assert settings["http"]["listen"] == f"0.0.0.0:{container['ports'][0]['containerPort']}"
    assert "emptyDir" in mounted[settings["state_dir"]]
    assert mounted["/tmp"]["emptyDir"]["medium"] == "Memory"
    assert container["securityContext"]["readOnlyRootFilesystem"]


def test_chat_and_worker_hold_none_of_each_others_credentials(rendered):
    chat, worker = (pod_of(rendered, name)["spec"] for name in ("chat", "worker-prod"))
    chats, workers = (
        {it["secretRef"]["name"] for it in pod["containers"][0]["envFrom"]}
        for pod in (chat, worker)
    )
    assert chats & workers == {"driftgate-shared"}
    assert chat["automountServiceAccountToken"] is False
    assert worker["terminationGracePeriodSeconds"] > LONGEST_STOP


def kubectl(plane):
    return program("kubectl"), f"--kubeconfig={plane.kubeconfig}"


@pytest.fixture(scope="session")
def shop(plane, tmp_path_factory):
    """The watched namespace, with driftgate installed beside it."""
    kube = Kube(plane, tmp_path_factory.mktemp("shop") / "manifests")
    kube.name = "shop"
    with kube.in_use():
        strictly = ("--validate=strict", "--warnings-as-errors")
        output(*kubectl(plane), "apply", *strictly, "-k", MANIFESTS / "kubernetes")
        yield kube


@pytest.mark.slow
def test_the_pods_are_admitted_where_only_restricted_ones_are(shop, plane, rendered):
    def started(labels):
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        path = f"/api/v1/namespaces/driftgate/pods?labelSelector={selector}"
        return [it["metadata"]["name"] for it in json.loads(plane.call("GET", path))["items"]]

    wait_for(lambda: len(started({"app.kubernetes.io/name": "driftgate"})) == 3, 20)
    served = started(rendered["Service", "driftgate"]["spec"]["selector"])
    assert [it.startswith("driftgate-chat-") for it in served] == [True, True]

    lax = {"metadata": {"name": "lax"}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
    with pytest.raises(OSError, match=r"violates PodSecurity \W+restricted"):
        plane.call("POST", "/api/v1/namespaces/driftgate/pods?dryRun=All", lax)


@pytest.fixture
def in_the_pod(shop, plane, rendered, tmp_path, monkeypatch):
    """A folder with kubectl and helm, which find the worker's token where a kubelet mounts it."""
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or run(*private, "true").returncode:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("this needs user namespaces")
    account = pod_of(rendered, "worker-prod")["spec"]["serviceAccountName"]
    (mounted := tmp_path / "run/secrets/kubernetes.io/serviceaccount").mkdir(parents=True)
    token = output(*kubectl(plane), "create", "token", "--namespace=driftgate", account)
    (mounted / "token").write_text(token.strip())
    (mounted / "namespace").write_text("driftgate")
    shutil.copy(plane.certificate, mounted / "ca.crt")
    inside = 'mount --bind "$0" /var/run && exec "$@"'
    (folder := tmp_path / "bin").mkdir()
    for name in ("kubectl", "helm"):
        argv = [*private, "sh", "-c", inside, str(tmp_path / "run"), str(program(name))]
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n')
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", plane.url.rpartition(":")[2])
    assert WORKER in output("kubectl", "auth", "whoami")
    yield
    shop("delete deployments,services,configmaps,secrets,pods --all --wait=false")
    shop("delete roles,rolebindings --field-selector=metadata.name!=driftgate")
    wait_for(lambda: not shop.pods())


@pytest.fixture
def code(tmp_path):
    (repository := Repository(tmp_path / "infra")).commit({"k8s/shop/all.yaml": WEB})
    return repository


@pytest.fixture
def make_worker(in_the_pod, code, make_world, tmp_path, monkeypatch):
    monkeypatch.setenv("INFRA_GIT_TOKEN", "not-needed-for-a-folder")
    ours = {
        REPOSITORY: code.path,
        "slack-group:S01SRE": ANA,
        "slack-group:S01DEV": OLGA,
        "slack:C01OPS": PROD,
    }
    return lambda more="": make_world(sample(tmp_path, ours) + more)


def grant(shop, name, verb, kind):
    """Apply one of the optional files, and wait until the API server goes by it."""
    shop("apply --validate=strict -f", MANIFESTS / "kubernetes" / name)
    wait_for(lambda: run("kubectl", "-n", "shop", "auth", "can-i", verb, kind).returncode == 0)


@pytest.fixture
def start_pod(shop, plane, rendered, code, slack, stack, tmp_path):
    """Start a process with the arguments, variables and files that a kubelet would give a pod."""

    def variables(name):
        path = f"/api/v1/namespaces/driftgate/secrets/{name}"
        data = json.loads(plane.call("GET", path))["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    async def start(name):
        (container,) = pod_of(rendered, name)["spec"]["containers"]
        env = {}
        for source in container["envFrom"]:
            env |= variables(source["secretRef"]["name"])
        for variable in container["env"]:
            source = variable["valueFrom"]["secretKeyRef"]
            env[variable["name"]] = variables(source["name"])[source["key"]]
        if not pod_of(rendered, name)["spec"]["automountServiceAccountToken"]:
            env["PATH"] = os.devnull
        (folder := tmp_path / name).mkdir()
        address = f"127.0.0.1:{free_port()}"
        text = sample(folder, {REPOSITORY: code.path, "0.0.0.0:8080": address})
        (folder / "driftgate.toml").write_text(f'slack.api_url = "{slack.url}/api/"\n{text}')
        verb, *flags = container["args"]
        assert verb == "serve"
        await stack.enter_async_context(server(folder, env, *flags))
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            await answers(f"http://{address}{container[probe]['httpGet']['path']}", 200)

    return start


@pytest.mark.slow
@pytest.mark.usefixtures("in_the_pod")
async def test_the_pods_commands_fix_drift_that_is_approved_in_chat(
    shop, plane, postgres, slack, start_pod
):
    secrets = {
        "shared": {
            "DRIFTGATE_DATABASE": postgres.url(postgres.create()),
            "DRIFTGATE_DIGEST_KEY": "a long secret that every pod has, and nobody else",
        },
        "chat": SOCKET_MODE,
        "worker-prod": {"INFRA_GIT_TOKEN": "not-needed-for-a-folder"},
    }
    for name, values in secrets.items():
        secret = {"metadata": {"name": f"driftgate-{name}"}, "stringData": values}
        plane.call("POST", "/api/v1/namespaces/driftgate/secrets", secret)
    slack.channels.add("C01OPS")
    slack.groups |= {"S01SRE": ["UANA"], "S01DEV": ["UOLGA"]}
    shop.deploy()("set image deployment/web web=shop:2")
    shop.settled()

    await start_pod("chat")
    await start_pod("worker-prod")
    card = await slack.card("#1 Drift: shop", "C01OPS")
    await slack.click("UANA", card, "Approve")
    await slack.until(lambda: "#1 Fixed and verified" in card.text)
    assert shop.container()["image"] == "shop:1"


@pytest.mark.slow
async def test_the_worker_scans_fixes_and_acts_as_its_service_account(shop, make_worker):
    world = await make_worker()
    shop.deploy()("set image deployment/web web=shop:2")
    shop.settled()("delete configmap/settings")

    scanned = await world.scan("shop")
    assert not scanned.error and not scanned.survey.unchecked
    assert set(scanned.survey.plan.addresses) == {"configmap/settings", "deployment/web"}
    assert "may not list" not in scanned.survey.plan.reach
    await fixed(world)
    assert shop.container()["image"] == "shop:1"
    assert shop.get("configmap/settings")["data"] == {"colour": "blue"}

    await fixed(world, (await world.run("run undo-rollout shop workload=deployment/web")).id)
    assert shop.container()["image"] == "shop:2"
    shop("run done --image=job --restart=Never")
    shop.report("done", phase="Succeeded")
    assert (await world.run("run clear-completed shop")).state == "verified"
    assert "done" not in shop.pod_names()


@pytest.mark.slow
async def test_the_worker_watches_and_says_why(shop, make_worker):
    world = await make_worker("watch = true\n")
    shop.deploy()
    await world.scan("shop")
    async with watching(world, "shop") as listener:
        await listener.following()
        shop("set image deployment/web web=broken:2")
        await listener.until("deployment/web")
    wait_for(lambda: "ImagePullBackOff" in json.dumps(shop.pods()))
    diagnosis = (await world.ok(ANA, "why shop deployment/web")).envelope["diagnosis"]
    assert (diagnosis["verdict"], diagnosis["gaps"]) == ("unhealthy", ())


@pytest.mark.slow
async def test_an_orphan_is_found_and_removed_once_deleting_is_granted(shop, code, make_worker):
    world = await make_worker()
    shop.deploy()
    await world.scan("shop")
    code.commit({"k8s/shop/all.yaml": WEB.rpartition("---")[0]})
    await world.scan("shop")
    assert [finding.address for finding in await world.findings()] == ["service/web"]
    assert not await world.proposals()

    grant(shop, "rbac-delete.yaml", "delete", "services")
    await world.scan("shop")
    await fixed(world)
    assert shop("get services --output=name") == ""


@pytest.mark.slow
async def test_a_helm_release_is_fixed_and_upgraded_once_its_secrets_are_granted(
    shop, make_worker, tmp_path
):
    chart = Kube(shop.plane, tmp_path / "chart")
    chart.name = shop.name
    Release(chart).upgrade(WEB)
    shop.settled()("set image deployment/web web=shop:2")
    world = await make_worker(HELM_TARGET.format(chart=chart.path))
    assert "secrets" in (await world.scan("release")).error

    grant(shop, "rbac-helm.yaml", "list", "secrets")
    await world.scan("release")
    await fixed(world, 1)
    assert shop.container()["image"] == "shop:1"
    chart.edit("shop:1", "shop:3", "templates/all.yaml")
    await world.scan("release")
    await fixed(world, 2)
    assert shop.container()["image"] == "shop:3"


@pytest.mark.slow
def test_the_worker_is_refused_other_namespaces_secrets_and_rbac(in_the_pod):
    output("kubectl", "-n", "shop", "create", "configmap", "a", "--dry-run=server")
    for words in (
        "-n default create configmap a",
        "-n default get deployments",
        "-n driftgate patch deployment/driftgate-chat --patch={}",
        "-n driftgate get secret/driftgate-chat",
        "-n shop get secret/db",
        "-n shop delete deployment/web",
        "-n shop create role more --verb=list --resource=pods",
        "-n shop create rolebinding more --role=driftgate --user=someone",
        "-n shop patch role/driftgate --patch={}",
        "create clusterrolebinding more --clusterrole=view --user=someone",
        "get nodes",
    ):
        assert f'User "{WORKER}" cannot' in run("kubectl", *words.split()).stderr, words
