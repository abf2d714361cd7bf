"""`why` on a real API server, which fetches logs from a stand-in kubelet."""

import json
from functools import partial

import pytest

from tests.support.alerting import alert, send
from tests.support.cluster import WEB, Release, wait_for
from tests.support.fakes import words
from tests.support.kubelet import container, crashing, now, open_kubelet, unready, warn
from tests.support.venues import OnSlack, join_slack
from tests.support.world import ANA, NOBODY

pytestmark = pytest.mark.slow
PASSWORD = "plum-orchard-lantern"


@pytest.fixture
async def kubelet(kube):
    async with open_kubelet(kube) as running:
        yield running


def create(kube, kind, name, spec=None, **more):
    group = {"Job": "/apis/batch/v1", "EndpointSlice": "/apis/discovery.k8s.io/v1"}
    path = f"{group.get(kind, '/api/v1')}/namespaces/{kube.name}/{kind.lower()}s"
    body = {"metadata": {"name": name, **more.pop("metadata", {})}, **more}
    return json.loads(kube.plane.call("POST", path, body | ({"spec": spec} if spec else {})))


def new_pod(kube, image):
    def find():
        return [pod for pod in kube.pods() if pod["spec"]["containers"][0]["image"] == image]

    return wait_for(find)[0]


async def why(world, about="", who=ANA):
    return (await world.ok(who, f"why network {about}")).data["diagnosis"]


async def test_a_broken_rollout_goes_from_an_alert_to_a_verified_rollback_in_one_thread(
    kube, kubelet, watch_cluster, slack, stack
):
    create(kube, "Secret", "db", stringData={"dsn": PASSWORD, "password": "k9zq"})
    manifests = WEB.replace(
        "      containers:", f"      nodeName: {kubelet.name}\n      containers:"
    )
    kube.deploy(manifests.replace("envFrom: [", "envFrom: [{secretRef: {name: db}}, "))
    world = await watch_cluster('alerts = { team = "api" }')
    venue = OnSlack(world, slack, await join_slack(world, slack, stack))
    kube("set image deployment/web web=shop:broken")
    pod = new_pod(kube, "shop:broken")
    kube.report(pod["metadata"]["name"], phase="Running", containerStatuses=[crashing()])
    warn(kube, pod, "BackOff", "Back-off restarting failed container web", times=12)
    noise = "".join(f"migration {number} done\n" for number in range(300))
    kubelet.logs["web", True] = (
        f"{noise}connecting with {PASSWORD} or k9zq\npanic: no column tax_rate\n"
    )

    labels = {"deployment": "web", "namespace": kube.name, "severity": "critical"}
    await send(world, alert("KubeDeploymentRolloutStuck", **labels))
    (card,) = slack.top()
    assert "Why:" not in card.text
    await world.work()
    (card,) = slack.top()
    assert "keeps crashing with exit code 1" in card.text and "Revision 2 replaced 1" in card.text

    await slack.mention("UANA", "why?", thread=card.ts)
    await venue.pending.finished()
    public = slack.thread(card)[-1]
    assert '"shop:1" → "shop:broken"' in public.text and "kubectl-set" in public.text
    assert kubelet.requests == 0
    assert "tax_rate" not in await venue.press_on("nobody", public, "Show me the log")

    await slack.click("UANA", card, "Why")
    await venue.pending.finished()
    answer = slack.private[-1]
    assert "panic: no column tax_rate" in answer.text and "connecting with" in answer.text
    assert PASSWORD not in answer.text and "migration 280 " not in answer.text
    assert "Pods ready: 2 of 3, old ones included" in answer.text
    assert "k9zq" not in answer.text and "BackOff ×12" in answer.text

    await venue.press_on("ana", answer, "Propose undo-rollout")
    (proposal,) = (post for post in slack.thread(card) if "Approve" in post.buttons)
    await venue.press_on("ana", proposal, "Approve")
    assert await world.states() == ["verified"]
    assert kube.container()["image"] == "shop:1"
    assert "verified" in slack.thread(card)[-1].text.lower()
    assert "tax_rate" not in await venue.shown() and b"tax_rate" not in world.stored_bytes()
    wait_for(lambda: len(kube.pods()) == 2)
    assert (await why(world, "web"))["verdict"] == "healthy"
    assert "doesn't fit" in await venue.press_on("ana", public, "Propose undo-rollout")
    for typed in ("Deploy/Web", "deployment web", f"{kube.name}/deployments.apps/web"):
        assert (await why(world, typed))["object"] == "deployment/web"
    gone = await why(world, pod["metadata"]["name"])
    assert gone["object"] == "deployment/web" and "it is gone" in gone["gaps"][0]
    assert await world.refused(ANA, "why network kube-system/deploy/web") == "forbidden"
    assert await world.refused(ANA, "why network web -n kube-system") == "forbidden"
    assert "Did you mean “web”" in str((await world.say(ANA, "why network deploy/wbe")).refusal)


async def test_each_kind_of_failure_gets_its_own_cause(kube, kubelet, watch_cluster):
    world, running = await watch_cluster(), {"running": {}}
    assert (await why(world))["verdict"] == "unknown"
    app = {"name": "web", "image": "shop:9", "resources": {"limits": {"memory": "64Mi"}}}
    spec = {"nodeName": kubelet.name, "containers": [app], "restartPolicy": "Never"}
    spec["initContainers"] = [{"name": "migrate", "image": "shop:9"}]

    def pod(name, *statuses, event=None, conditions=(), metadata=None, **status):
        made = create(kube, "Pod", name, spec, metadata=metadata or {})
        status |= {"containerStatuses": statuses or [container({"waiting": {}})]}
        kube.report(name, conditions=unready(*conditions), **status)
        if event:
            warn(kube, made, *event)

    missing = {"reason": "CreateContainerConfigError", "message": 'secret "db" not found'}
    no_room = {"type": "PodScheduled", "status": "False", "message": "0/3 nodes: Insufficient cpu"}
    operator = {"apiVersion": "example.com/v1", "kind": "Cache", "name": "hot", "uid": "1"}
    operated = {"ownerReferences": [{**operator, "controller": True}]}
    pod("oom", crashing(code=137, reason="OOMKilled"), metadata=operated)
    pod("init", initContainerStatuses=[crashing("migrate", 127)])
    pod(
        "pull",
        container({"waiting": {"reason": "ImagePullBackOff", "message": "Back-off"}}),
        event=("Failed", "Failed to pull image: manifest unknown"),
    )
    pod("config", container({"waiting": missing}))
    pod("mount", event=("FailedMount", 'configmap "tls" not found'))
    pod("pending", conditions=[no_room])
    pod("unready", container(running), event=("Unhealthy", "Readiness probe failed: 503"))
    pod("killed", crashing(code=137), event=("Unhealthy", "Liveness probe failed: timeout"))
    pod("new", container(running), metadata={"labels": {"app": "api"}})
    job = create(kube, "Job", "backup", {"template": {"spec": spec}})
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "backup", "controller": True}
    ended = container({"terminated": {"exitCode": 3, "message": "the end of a log"}})
    owned = {"ownerReferences": [{**owner, "uid": job["metadata"]["uid"]}]}
    pod("backup-x7k2p", ended, phase="Failed", metadata=owned)
    failed = [
        {"type": kind, "status": "True", "reason": "BackoffLimitExceeded"}
        for kind in ("FailureTarget", "Failed")
    ]
    status = {"status": {"startTime": now(), "conditions": failed}}
    kube.patch("job/backup", status, "--subresource=status", "--type=merge")
    create(kube, "Service", "front", {"selector": {"app": "apj"}, "ports": [{"port": 80}]})
    kubelet.logs = {("migrate", True): '{"msg": "no psql"}\n', ("web", False): "disk full\n"}

    causes = {
        "oom": "running out of memory. Its limit is 64Mi",
        "cache/hot": "running out of memory",
        "init": "Init container migrate keeps crashing with exit code 127",
        "pull": "shop:9 can't be pulled: Failed to pull image: manifest unknown",
        "config": 'secret "db" not found',
        "mount": 'configmap "tls" not found',
        "pending": "No node can take its pod: 0/3 nodes: Insufficient cpu",
        "unready": "isn't ready. Readiness probe failed: 503",
        "killed": "restarted by its probe. Liveness probe failed: timeout",
        "job/backup": "Container web failed with exit code 3.",
        "svc/front": "app=apj matches no pod. The pods here have app=api",
    }
    found = {name: await why(world, name) for name in causes}
    for name, cause in causes.items():
        assert cause in found[name]["cause"]
        assert (found[name]["verdict"], found[name]["offer"]) == ("unhealthy", None)
    assert found["init"]["log"]["lines"] == ('{"msg": "no psql"}',)
    assert found["job/backup"]["log"]["lines"] == ("disk full",)
    assert found["oom"]["last_exit"]["reason"] == "OOMKilled"
    assert found["oom"]["gaps"][0].startswith("The log: ")
    assert (await why(world, "new"))["verdict"] == "starting"
    picked = await why(world, who=NOBODY)
    assert (picked["object"], len(picked["others"]), picked["log"]) == ("job/backup", 9, None)


async def test_the_action_fits_the_cause_and_a_missing_permission_costs_only_its_part(
    kube, kubelet, watch_cluster
):
    kube.deploy(
        WEB.replace("      containers:", f"      nodeName: {kubelet.name}\n      containers:")
    )
    kube("create role why --verb=list --resource=pods,deployments,services")
    kube("create rolebinding why --role=why --user=limited")
    world = await watch_cluster()
    ready = {"addresses": ["10.0.0.1"], "conditions": {"ready": True}}
    labels = {"labels": {"kubernetes.io/service-name": "web"}}
    endpoints = {"addressType": "IPv4", "endpoints": [ready], "ports": [{"port": 80}]}
    create(kube, "EndpointSlice", "web", metadata=labels, **endpoints)
    assert (await why(world))["cause"].endswith("1 deployment, 1 service.")
    kube("delete endpointslice web")

    first, second = kube.pod_names()
    crash = partial(kube.report, conditions=unready(), containerStatuses=[crashing()])
    crash(first)
    assert (await why(world))["offer"] == "run restart network workload=deployment/web"
    assert (await why(world, first))["offer"].startswith("run restart")
    crash(second)
    assert (await why(world))["offer"] is None
    service = await why(world, "svc/web")
    assert service["problem"] == "no endpoints" and "keeps crashing" in service["cause"]

    # The server's times are in whole seconds.
    born = kube.get("deployment/web")["metadata"]["creationTimestamp"]
    wait_for(lambda: now() > born)
    kube.patch("configmap/settings", {"data": {"colour": "red"}})
    await world.scan()
    message = (await world.ok(ANA, "why network")).message
    assert "configmap/settings was changed" in words(message)
    assert "configmap/settings has drifted" in words(message)
    assert message.buttons[0].label == "Propose a fix for the drift"

    limited = await watch_cluster(f'kubeconfig = "{kube.plane.config_for("limited")}"')
    found = await why(limited, "deploy/web")
    assert "keeps crashing" in found["cause"]
    for permission in ("list events", "get pods/log", "list replicasets", "get configmaps"):
        assert f"“{permission}” in {kube.name}" in " ".join(found["gaps"])

    kube("scale deployment/web --replicas=0")
    wait_for(lambda: not kube.pods() and not kube.get("deploy/web")["status"].get("replicas"))
    assert (await why(limited, "deploy/web"))["verdict"] == "idle"
    assert (await why(limited, "svc/web"))["offer"].endswith("deployment/web replicas=1")


async def test_helm_rolls_back_only_what_helm_rolled_out(kube, watch_cluster):
    release = Release(kube).upgrade(WEB)
    kube.settled()
    world = await watch_cluster(target=release.target)

    def has_failed(image):
        pod = new_pod(kube, image)
        return "containerStatuses" in pod["status"]

    release.upgrade(WEB.replace("shop:1", "shop:broken"))
    wait_for(partial(has_failed, "shop:broken"))
    assert (await why(world, "web"))["offer"] == "run helm-rollback network"
    kube("rollout undo deployment/web")
    kube.settled()("set image deployment/web web=shop:broken2")
    wait_for(partial(has_failed, "shop:broken2"))
    assert (await why(world, "web"))["offer"].startswith("run undo-rollout")
