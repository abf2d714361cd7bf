"""What `verified` waits for, gives up on, or only names."""

import asyncio

import pytest

from driftgate_adapters.backends.kubernetes.readiness import State, after_write
from tests.support.cluster import wait_for
from tests.support.world import fixed

READY, PROGRESSING, FAILED, UNKNOWN = State.READY, State.PROGRESSING, State.FAILED, State.UNKNOWN
CUSTOM, BALANCED = "example.com/v1 Widget", {"type": "LoadBalancer"}
CLAIM, SCALER = "v1 PersistentVolumeClaim", "autoscaling/v2 HorizontalPodAutoscaler"


def thing(what, spec=None, metadata=None, **status):
    version, kind = what.split()
    metadata = {"name": "a", "generation": 2, **(metadata or {})}
    return {
        "apiVersion": version,
        "kind": kind,
        "metadata": metadata,
        "spec": spec or {},
        "status": status,
    }


def says(reason="", **states):
    return [
        {"type": kind, "status": str(value), "reason": reason} for kind, value in states.items()
    ]


@pytest.mark.parametrize(
    ("state", "item"),
    [
        (READY, thing("v1 ConfigMap")),
        (READY, thing("batch/v1 Job", conditions=says(Complete=True))),
        (FAILED, thing("batch/v1 Job", conditions=says(Failed=True))),
        (PROGRESSING, thing("batch/v1 Job", startTime="then")),
        (UNKNOWN, thing("batch/v1 Job", {"suspend": True}, startTime="then")),
        (READY, thing(CLAIM, phase="Bound")),
        (FAILED, thing(CLAIM, phase="Lost")),
        (UNKNOWN, thing(CLAIM, phase="Pending")),
        (UNKNOWN, thing(CLAIM, phase="Bound", conditions=says(Resizing=True))),
        (READY, thing("v1 Service", BALANCED, loadBalancer={"ingress": [{"ip": "192.0.2.1"}]})),
        (PROGRESSING, thing("v1 Service", BALANCED, {"finalizers": ["cleanup"]})),
        (UNKNOWN, thing("v1 Service", BALANCED)),
        (UNKNOWN, thing("networking.k8s.io/v1 Ingress")),
        (PROGRESSING, thing(SCALER, conditions=says(AbleToScale=True, ScalingActive=False))),
        (
            READY,
            thing(
                SCALER, conditions=says("ScalingDisabled", AbleToScale=True, ScalingActive=False)
            ),
        ),
        (
            PROGRESSING,
            thing("apiregistration.k8s.io/v1 APIService", conditions=says(Available=False)),
        ),
        (PROGRESSING, thing("apiextensions.k8s.io/v1 CustomResourceDefinition")),
        (PROGRESSING, thing("apps/v1 ReplicaSet", observedGeneration=2)),
        (FAILED, thing("v1 Pod", phase="Failed")),
        (UNKNOWN, thing("apps/v1 Deployment", {"paused": True}, observedGeneration=2, replicas=1)),
        (READY, thing(CUSTOM, observedGeneration=2, conditions=says(Ready=True))),
        (PROGRESSING, thing(CUSTOM, observedGeneration="1", conditions=says(Ready=True))),
        (PROGRESSING, thing(CUSTOM, conditions=says(Healthy=False, Available=True))),
        (UNKNOWN, thing(CUSTOM, conditions=says(Ready=True))),
        (FAILED, thing(CUSTOM, conditions=says(Ready=False, Stalled=True))),
        (UNKNOWN, thing(CUSTOM, phase="Paused", conditions=says(Healthy=False))),
        (UNKNOWN, thing("example.com/v1 Job")),
    ],
)
def test_a_new_object_is_judged_by_the_status_of_its_kind(state, item):
    assert after_write(None, item).state is state


def test_only_a_workload_is_waited_for_if_it_was_unwell_before():
    well, unwell = (
        thing(CUSTOM, observedGeneration=2, conditions=says(Ready=ready)) for ready in (True, False)
    )
    assert after_write(well, unwell).state is PROGRESSING
    assert after_write(unwell, unwell).state is UNKNOWN
    assert after_write(thing(CUSTOM), thing(CUSTOM)).state is READY
    down = thing("apps/v1 Deployment", observedGeneration=2)
    assert after_write(down, down).state is PROGRESSING


JOB = """
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}
"""
UNBOUND = """
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"""


@pytest.mark.slow
async def test_a_claim_that_nothing_binds_is_named_and_not_waited_out(kube, watch_cluster):
    kube.write(UNBOUND)
    world = await watch_cluster()
    await world.scan()
    note = (await fixed(world)).note
    assert "Not known to be healthy: persistentvolumeclaim/data: it isn't bound" in note


@pytest.mark.slow
async def test_a_fix_whose_job_fails_is_not_verified(kube, watch_cluster):
    def fail_the_job():
        wait_for(lambda: kube("get jobs -oname"))
        conditions = says("BackoffLimitExceeded", FailureTarget=True, Failed=True)
        status = {"startTime": "2026-01-01T00:00:00Z", "conditions": conditions}
        kube.patch("job/migrate", {"status": status}, "--subresource=status", "--type=merge")

    kube.write(JOB)
    world = await watch_cluster(patience="10m")
    await world.scan()
    proposal, _ = await asyncio.gather(world.approve(), asyncio.to_thread(fail_the_job))
    assert proposal.state == "unverified"
    assert "job/migrate: Failed is True: BackoffLimitExceeded" in str(proposal)
