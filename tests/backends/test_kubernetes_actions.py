"""The catalog, symptoms and revert on a real API server."""

import pytest

from tests.support.cluster import WEB, differences, wait_for
from tests.support.fakes import words
from tests.support.world import ANA, BOB, OLGA

EVICTED = {"phase": "Failed", "reason": "Evicted", "message": "The node was low on memory."}


def bare(name, **spec):
    spec = {"containers": [{"name": "c", "image": "c"}], **spec}
    return str({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})


def crashing(reason="Error"):
    last = {"terminated": {"exitCode": 137, "reason": reason}}
    state = {"running": None, "waiting": {"reason": "CrashLoopBackOff"}}
    status = {"name": "web", "ready": False, "restartCount": 7, "state": state, "lastState": last}
    return {"containerStatuses": [status]}


async def verified(world, number, by=ANA):
    await world.ok(by, f"approve {number}")
    await world.work()
    proposal = await world.proposal(number)
    assert proposal.state == "verified", (proposal.note, proposal.receipt.error)
    return proposal


async def test_a_restart_runs_at_once_and_cannot_be_reverted(kube, watch_cluster):
    before = kube.deploy().pod_names()
    world = await watch_cluster()
    proposal = await world.run("run restart network Workload=Deploy/Web")
    assert (proposal.tier, proposal.state) == ("routine", "verified")
    assert "2 pods will restart" in proposal.plan.reach
    wait_for(lambda: not before & kube.pod_names())
    assert (await world.scan()).result == "clean"
    refusal = (await world.say(ANA, "revert 1")).refusal
    assert refusal.code == "no_inverse" and "old pods can't be brought back" in str(refusal)


@pytest.mark.slow
async def test_scaling_needs_someone_else_and_its_revert_does_too(kube, watch_cluster):
    kube.deploy(WEB, "--server-side")
    world = await watch_cluster()
    asked = await world.run("run scale network workload=deployment/web replicas=3", ANA)
    assert differences(asked.plan) == {("deployment/web", "spec.replicas"): ("2", "3")}
    assert await world.refused(ANA, "approve 1") == "self_approval"
    await verified(world, 1, BOB)
    assert kube.get("deployment/web")["status"]["availableReplicas"] == 3
    assert (
        await world.refused(ANA, "run scale network workload=deploy/web replicas=3")
        == "nothing_to_fix"
    )

    revert = await world.run("revert 1", BOB)
    assert (revert.state, revert.reverts, revert.plan.caution) == ("pending", 1, "")
    await verified(world, 2)
    assert kube.get("deployment/web")["spec"]["replicas"] == 2
    kube.deploy(WEB.replace("replicas: 2", "replicas: 1"), "--server-side")


async def test_an_action_on_something_that_changed_since_its_card_is_superseded(
    kube, watch_cluster
):
    kube.deploy()
    world = await watch_cluster()
    await world.run("run scale network workload=deployment/web replicas=3")
    kube("scale deployment/web --replicas=5")
    assert (await world.approve()).state == "superseded"
    assert list(differences((await world.proposal(2)).plan).values()) == [("5", "3")]


@pytest.mark.slow
async def test_a_revert_puts_the_hand_edit_back_and_it_is_not_offered_again(kube, watch_cluster):
    kube.deploy()
    kube("set env deployment/web DEBUG=1 A-")
    edited = kube.container()
    world = await watch_cluster()
    await world.scan()
    await verified(world, 1)
    kube("label deployment/web later=yes --field-manager=someone")

    revert = await world.run("revert 1")
    assert "deployment/web has changed since" in revert.plan.caution
    await verified(world, 2)
    assert kube.container() == edited and kube.get("deployment/web")["metadata"]["labels"]["later"]
    await world.scan()
    assert await world.states() == ["verified", "verified"]
    assert "put back by a revert" in words((await world.ok(ANA, "findings")).message)

    kube("set env deployment/web DEBUG=2")
    await world.scan()
    assert (await world.states())[2:] == ["pending"]


@pytest.mark.slow
async def test_reverting_a_creation_is_a_delete_and_names_the_object(kube, watch_cluster):
    kube.deploy()("delete configmap/settings")
    world = await watch_cluster()
    await world.scan()
    await verified(world, 1)
    assert (await world.run("revert 1")).tier == "break_glass"
    assert (await world.break_glass(2, "settings")).state == "verified"
    assert kube("get configmaps -oname") == ""


async def test_only_evicted_or_completed_pods_of_its_own_namespace_are_cleared(
    kube, watch_cluster, plane
):
    for name in ("evicted", "done", "failed", "running"):
        kube.create(bare(name))
    kube.report("evicted", **EVICTED)
    kube.report("done", phase="Succeeded")
    kube.report("failed", phase="Failed")
    other = f"{kube.name}-other"
    kube(f"create namespace {other}")
    kube(f"create -n {other} -f -", given=bare("evicted"))
    plane.call("PATCH", f"/api/v1/namespaces/{other}/pods/evicted/status", {"status": EVICTED})
    world = await watch_cluster()

    assert await world.refused(OLGA, f"run clear-evicted network namespace={other}") == "forbidden"
    for action, pod in (("clear-evicted", "pod/evicted"), ("clear-completed", "pod/done")):
        proposal = await world.run(f"run {action} network")
        assert (proposal.state, proposal.plan.addresses) == ("verified", [pod])
    assert kube.pod_names() == {"failed", "running"} and kube(f"get pods -n {other} -oname")


@pytest.mark.slow
async def test_a_symptom_has_its_evidence_and_offers_what_suits_it(kube, watch_cluster):
    first, second = sorted(kube.deploy().pod_names())
    kube.create(bare("lone"))
    kube.report("lone", **EVICTED)
    for pod in (first, second):
        kube.report(pod, **crashing())
    world = await watch_cluster()

    async def found():
        await world.scan()
        listed = (await world.ok(ANA, "findings")).data["findings"]
        return {it["address"]: (it["summary"], it["offer"]) for it in listed}

    assert (
        await found()
        == await found()
        == {
            "deployment/web": ("crash loop", "run restart network workload=deployment/web"),
            "pod/lone": ("evicted pods", "run clear-evicted network"),
        }
    )
    lone, notice = sorted(world.chat.top(), key=lambda it: "deployment" in it.title)
    assert f"{first} [web]: exit code 137, 7 restarts" in words(notice)
    kube.report(first, **crashing("OOMKilled"))
    world.clock.advance(hours=1)
    assert (await found())["deployment/web"] == ("out of memory, crash loop", None)
    assert len(world.chat.top()) == 3

    await world.ok(OLGA, lone.buttons[0].command, clicked=True)
    assert await world.states() == ["pending"]
    await verified(world, 1)
    await world.run("run restart network workload=deployment/web")
    assert await found() == {} and "Cleared: deployment/web" in world.chat.said()


@pytest.mark.slow
async def test_a_bad_rollout_shares_the_drifts_card_and_can_be_undone(kube, watch_cluster):
    kube.deploy(WEB.replace("replicas: 2", "replicas: 2\n  progressDeadlineSeconds: 2"))
    kube("set image deployment/web web=broken:2")
    wait_for(lambda: "ProgressDeadlineExceeded" in str(kube.get("deployment/web")["status"]))
    world = await watch_cluster()
    await world.scan()
    (card,) = world.chat.top()
    assert "! deployment/web: image can't be pulled, stuck rollout" in words(card)
    assert '"broken:2" → "shop:1"' in words(card)

    undo = (await world.ok(OLGA, "fix F2")).data["proposal"]
    assert (
        undo["action"]["name"] == "undo-rollout" and "to revision 1" in undo["changes"][0]["note"]
    )
    await verified(world, undo["id"])
    assert kube.container()["image"] == "shop:1"


async def test_a_stateful_set_goes_back_a_revision(kube, watch_cluster):
    kube.deploy(
        WEB.replace("kind: Deployment", "kind: StatefulSet").replace("replicas: 2", "replicas: 1")
    )
    kube("rollout status statefulset/web --timeout=60s")
    kube("set image statefulset/web web=shop:2")
    kube("rollout status statefulset/web --timeout=60s")
    world = await watch_cluster()
    undo = await world.run("run undo-rollout network workload=sts/web")
    assert list(differences(undo.plan).values()) == [('"shop:2"', '"shop:1"')]
    await verified(world, 1)


class TestNodes:
    @pytest.fixture
    def node(self, kube):
        name = f"worker-{kube.name}"
        kube.create(str({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}))
        kube.deploy(WEB.replace("      containers:", f"      nodeName: {name}\n      containers:"))
        return name

    async def test_they_are_out_of_reach_unless_the_target_allows_them(self, node, watch_cluster):
        closed = await watch_cluster()
        assert await closed.refused(OLGA, f"run cordon network node={node}") == "not_found"
        others = await watch_cluster('nodes = "db-*"')
        assert await others.refused(OLGA, f"run cordon network node={node}") == "forbidden"

    @pytest.mark.slow
    async def test_one_that_is_not_ready_is_cordoned_by_typing_its_name(
        self, kube, node, watch_cluster
    ):
        unready = [{"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}]
        kube.patch(f"node/{node}", {"status": {"conditions": unready}}, "--subresource=status")
        world = await watch_cluster(f'nodes = "{node}"')
        await world.scan()
        await world.ok(OLGA, world.chat.top()[0].buttons[0].command)
        assert (
            await world.refused(ANA, "break-glass 1 --reason x --confirm network")
            == "confirmation_required"
        )
        assert (await world.break_glass(1, node)).state == "verified"
        assert kube.get(f"node/{node}")["spec"]["unschedulable"]

        await world.run("revert 1")
        assert (await world.break_glass(2, node)).state == "verified"
        assert "unschedulable" not in kube.get(f"node/{node}")["spec"]
        await world.run(f"run delete-node network node={node}")
        assert (await world.break_glass(3, node)).state == "verified"
        assert node not in kube("get nodes -oname")

    @pytest.mark.slow
    async def test_a_drain_respects_budgets_namespaces_and_bare_pods(
        self, kube, node, watch_cluster
    ):
        before = kube.pod_names()
        kube.create(bare("lone", nodeName=node))
        kube("create -n default -f -", given=bare(f"theirs-{kube.name}", nodeName=node))
        kube("create pdb web --selector=app=web --min-available=2")
        world = await watch_cluster("nodes = true", patience="2s")
        drain = f"run drain network node={node}"
        assert "Nothing would recreate pod/lone" in str((await world.say(OLGA, drain)).refusal)
        assert await world.refused(OLGA, f"run delete-node network node={node}") == "forbidden"
        kube("delete pod/lone")

        plan = (await world.run(drain)).plan
        assert "budget is at stake" in plan.reach and "default/pod/theirs" in plan.caution
        blocked = await world.break_glass(1, node)
        assert blocked.state == "failed" and "disruption budget" in blocked.receipt.error
        assert blocked.receipt.inverse.action == "uncordon" and kube.pod_names() == before

        kube("delete pdb/web")
        world = await watch_cluster("nodes = true")
        await world.run(drain)
        assert (await world.break_glass(2, node)).state == "verified"
        assert not before & kube.pod_names() and kube(f"get -n default pod/theirs-{kube.name}")


async def test_a_restart_waits_if_it_is_an_outage_and_is_refused_if_it_would_do_nothing(
    kube, watch_cluster
):
    kube.deploy(WEB.replace("replicas: 2", "replicas: 1\n  strategy: {type: Recreate}"))
    held = WEB.split("---")[0].replace("kind: Deployment", "kind: StatefulSet")
    kube.create(
        held.replace(
            "replicas: 2", "replicas: 1\n  updateStrategy: {rollingUpdate: {partition: 1}}"
        )
    )
    world = await watch_cluster()
    assert (await world.run("run restart network workload=deploy/web")).state == "pending"
    assert await world.refused(OLGA, "run restart network workload=sts/web") == "nothing_to_fix"


@pytest.mark.slow
async def test_a_revert_keeps_to_the_targets_namespaces_and_hides_no_other_drift(
    kube, watch_cluster
):
    other = f"{kube.name}-other"
    kube.deploy()(f"create namespace {other}")
    kube(f"create deployment theirs --image=a --replicas=1 -n {other}")
    kube("set image deployment/web web=shop:2")
    world = await watch_cluster(f'namespaces = "{other}"')
    for number, (name, replicas) in enumerate({"theirs": 0, "web": 1}.items(), 1):
        await world.run(f"run scale network workload=deploy/{name} replicas={replicas}")
        await verified(world, number)

    world = await watch_cluster()
    assert await world.refused(OLGA, "revert 1") == "forbidden"
    await verified(world, (await world.run("revert 2")).id)
    await world.scan()
    assert (await world.proposal(4)).plan.addresses == ["deployment/web"]
