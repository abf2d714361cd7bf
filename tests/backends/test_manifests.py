"""The files in `manifests/` that deploy driftgate itself."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from driftgate_adapters.process.runner import GRACE
from driftgate_bot.config.load import load
from driftgate_bot.config.platforms import reveal
from driftgate_bot.config.schema import ConfigFile
from driftgate_bot.config.secrets import Secrets
from tests.support.cluster import WEB, Kube, wait_for
from tests.support.programs import program
from tests.support.repository import Repository
from tests.support.world import ANA, OLGA, PROD, fake_estate, fixed

MANIFESTS = Path(__file__).parents[2] / "manifests"
SAMPLE = MANIFESTS / "kubernetes/driftgate.toml"
WORKER = "system:serviceaccount:driftgate:driftgate-worker-prod"
LONGEST_STOP = (ConfigFile.model_fields["drain"].default + GRACE).total_seconds()


def run(*argv, given=None):
    return subprocess.run(argv, input=given, capture_output=True, text=True)


def output(*argv, given=None):
    done = run(*argv, given=given)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def unit(key):
    return re.findall(rf"^{key}=(.*)", (MANIFESTS / "driftgate.service").read_text(), re.M)


def test_the_unit_waits_for_the_longest_stop_and_signals_only_driftgate():
    assert int(*unit("TimeoutStopSec")) > LONGEST_STOP
    assert unit("KillMode") == ["control-group"] and unit("KillSignal") == ["SIGCONT"]
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as main:
        stop = shlex.split(unit("ExecStop")[0].replace("$$", "$"))
        subprocess.run(stop, env={"MAINPID": str(main.pid)}, check=True)
        assert main.wait() == -signal.SIGTERM
    assert subprocess.run(stop, env={}).returncode == 0


def test_every_secret_is_read_from_the_units_credentials(tmp_path, monkeypatch):
    (folder := tmp_path / "credentials").mkdir()
    value = "sqlite:///given.db"
    for line in unit("LoadCredential"):
        (folder / line.partition(":")[0]).write_text(f"{value}\n")
    (variable,) = (it.removesuffix("=%d") for it in unit("Environment") if it.endswith("=%d"))
    monkeypatch.setenv(variable, str(folder))
    (tmp_path / "driftgate.toml").write_text(fake_estate())
    secrets = load(tmp_path / "driftgate.toml").secrets
    read = {name: it if isinstance(it, str) else reveal(it) for name, it in secrets}
    assert read == dict.fromkeys(Secrets.model_fields, value)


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
def kubectl_in_the_pod(shop, plane, rendered, tmp_path, monkeypatch):
    """kubectl with no kubeconfig, and the worker's token where a kubelet would mount it."""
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
    argv = [*private, "sh", "-c", inside, str(tmp_path / "run"), str(program("kubectl"))]
    (wrapper := tmp_path / "kubectl").write_text(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", plane.url.rpartition(":")[2])
    return wrapper


@pytest.mark.slow
async def test_the_worker_scans_fixes_and_acts_as_its_service_account(
    shop, kubectl_in_the_pod, make_world, tmp_path, monkeypatch
):
    assert WORKER in output(kubectl_in_the_pod, "auth", "whoami")
    (code := Repository(tmp_path / "infra")).commit({"k8s/shop/all.yaml": WEB})
    monkeypatch.setenv("INFRA_GIT_TOKEN", "not-needed-for-a-folder")
    ours = {
        "https://git.example.com/shop/infra.git": code.path,
        "slack-group:S01SRE": ANA,
        "slack-group:S01DEV": OLGA,
        "slack:C01OPS": PROD,
    }
    world = await make_world(sample(tmp_path, ours) + f'kubectl = "{kubectl_in_the_pod}"\n')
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
def test_the_worker_is_refused_other_namespaces_secrets_and_rbac(kubectl_in_the_pod):
    output(kubectl_in_the_pod, "-n", "shop", "create", "configmap", "a", "--dry-run=server")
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
        assert f'User "{WORKER}" cannot' in run(kubectl_in_the_pod, *words.split()).stderr, words


ALERTS = MANIFESTS / "alerts.yml"
RULES = {
    rule["alert"]: rule
    for group in yaml.safe_load(ALERTS.read_text())["groups"]
    for rule in group["rules"]
}
A, B = ({"job": "driftgate", "instance": name} for name in "ab")
SHOP = {"environment": "prod", "target": "shop"}


def series(name, labels):
    return name + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"


def both(name, labels, values):
    return {series(name, {**process, **labels}): values for process in (A, B)}


WELL = {
    **both("up", {}, "1x120"),
    **both("driftgate_ready", {"check": "database"}, "1x120"),
    **both("driftgate_ready", {"check": "slack"}, "1x120"),
    **both("driftgate_reload_failed", {}, "0x120"),
    **both("driftgate_queue_failing", {"queue": "main"}, "0x120"),
    **both("driftgate_workers", {"environment": "prod"}, "1x120"),
    **both("driftgate_event_lag_seconds", {"environment": "prod"}, "800x120"),
    **both("driftgate_scan_overdue_seconds", SHOP, "800x120"),
    **both("driftgate_scan_failing", SHOP, "0x120"),
    **both("driftgate_target_held", SHOP, "0x120"),
    **both("driftgate_runs_total", {"environment": "prod", "outcome": "verified"}, "0+1x120"),
    # Old failures, on both sides of a time when the database was down.
    **both("driftgate_runs_total", {"environment": "prod", "outcome": "failed"}, "3x9 _x10 3x100"),
    **both("driftgate_outbox_lag_seconds", {"channel": PROD}, "500x120"),
}
FAILED = {"environment": "prod", "outcome": "failed"}
# A sample a minute. Each trouble lasts from minute 10 to minute 60. With it go the labels of its
# alert, and the first minute at which that fires.
TROUBLES = {
    "DriftgateMissing": (both("up", {}, "1x9 0x49 1x60"), {}, 15),
    "DriftgateProcessDown": ({series("up", A): "1x9 0x49 1x60"}, A, 15),
    "DriftgateDatabaseUnreachable": (
        {series("driftgate_ready", {**A, "check": "database"}): "1x9 0x49 1x60"},
        {**A, "check": "database"},
        12,
    ),
    "DriftgateChatDisconnected": (
        {series("driftgate_ready", {**A, "check": "slack"}): "1x9 0x49 1x60"},
        {**A, "check": "slack"},
        15,
    ),
    "DriftgateReloadFailed": ({series("driftgate_reload_failed", A): "0x9 1x49 0x60"}, A, 15),
    "DriftgateQueueFailing": (
        {series("driftgate_queue_failing", {**A, "queue": "main"}): "0x9 1x49 0x60"},
        {**A, "queue": "main"},
        15,
    ),
    "DriftgateEventsWaiting": (
        both("driftgate_event_lag_seconds", {"environment": "prod"}, "0x9 901+60x49 0x60"),
        {"environment": "prod"},
        15,
    ),
    "DriftgateNoWorker": (
        both("driftgate_workers", {"environment": "prod"}, "1x9 0x49 1x60"),
        {"environment": "prod"},
        15,
    ),
    "DriftgateScanOverdue": (
        both("driftgate_scan_overdue_seconds", SHOP, "0x9 901+60x49 0x60"),
        SHOP,
        15,
    ),
    "DriftgateScanFailing": (both("driftgate_scan_failing", SHOP, "0x9 1x49 0x60"), SHOP, 55),
    "DriftgateTargetHeld": (both("driftgate_target_held", SHOP, "0x9 1x49 0x60"), SHOP, 10),
    # No one process sees the count rise.
    "DriftgateRunUnsuccessful": (
        {
            series("driftgate_runs_total", {**A, **FAILED}): "3x9 stale",
            series("driftgate_runs_total", {**B, **FAILED}): "_x10 4x110",
        },
        FAILED,
        10,
    ),
    "DriftgateMessagesStuck": (
        both("driftgate_outbox_lag_seconds", {"channel": PROD}, "0x9 601+60x49 0x60"),
        {"channel": PROD},
        15,
    ),
}


def test_promtool_accepts_the_rules():
    assert f"{len(TROUBLES)} rules" in output(
        program("promtool", "debian"), "check", "rules", ALERTS
    )


@pytest.mark.parametrize("name", RULES)
def test_an_alert_is_quiet_then_fires_alone_and_once_then_clears(name, tmp_path):
    (trouble, labels, minute), rule = TROUBLES[name], RULES[name]
    assert set(rule["annotations"]) == {"summary", "next_step"}
    assert set(re.findall(r"\$labels\.(\w+)", str(rule["annotations"]))) <= set(labels)

    fired = series("ALERTS", {"alertname": name, "alertstate": "firing"} | labels | rule["labels"])
    expected = {minute - 1: [], minute: [{"labels": fired, "value": 1}], 61: []}
    case = {
        "interval": "1m",
        "input_series": [{"series": key, "values": it} for key, it in (WELL | trouble).items()],
        "promql_expr_test": [
            {"expr": 'ALERTS{alertstate="firing"}', "eval_time": f"{at}m", "exp_samples": samples}
            for at, samples in expected.items()
        ],
    }
    path = tmp_path / "case.yml"
    path.write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": [case]}))
    assert "SUCCESS" in output(program("promtool", "debian"), "test", "rules", path)
