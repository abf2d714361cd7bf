"""Lists whose keys repeat or were changed, and fields that exclude each other."""

import itertools

import pytest

from driftgate_adapters.backends.kubernetes import edits
from tests.support.cluster import differences
from tests.support.world import fixed

SCRIPT = "--field-manager=OpenAPI-Generator"
POD = "/spec/template/spec"
DNS = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: dns, annotations: {note: null}}
spec:
  replicas: 0
  strategy: {type: Recreate}
  selector: {matchLabels: {app: dns}}
  template:
    metadata: {labels: {app: dns}}
    spec:
      volumes: [{name: data, emptyDir: {}}]
      containers:
      - name: dns
        image: dns:1
        ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]
        env:
        - {name: LEVEL, value: info}
        - {name: FLAGS, value: -v=$(LEVEL)}
        - {name: LEVEL, value: warn}
        - {name: EMPTY}
        volumeMounts: [{name: data, mountPath: /a}, {name: data, mountPath: /b}]
        readinessProbe: {tcpSocket: {port: 53}}
      - {name: stats, image: stats:1}
---
apiVersion: v1
kind: Service
metadata: {name: dns}
spec: {ports: [{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}]}
---
apiVersion: v1
kind: Secret
metadata: {name: dns}
data: {unset: null}
"""


def put(kube, what, *flags, **values):
    """Set each path. A list's item is replaced, unless the path ends in `-`."""
    steps = [
        {"op": "replace" if path[-1].isdigit() else "add", "path": path, "value": value}
        for path, value in values.items()
    ]
    kube.patch(what, steps, "--type=json", *flags)


def specs(kube):
    return [kube.get(what)["spec"] for what in ("deployment/dns", "service/dns")]


@pytest.mark.slow
async def test_changed_keys_and_swapped_alternatives_of_a_script_are_put_back(kube, watch_cluster):
    kube.write(DNS)("create -f", str(kube.path))
    world, before = await watch_cluster(), specs(kube)
    scanned = await world.scan()
    assert (scanned.result, scanned.survey.unchecked) == ("clean", ())

    first = f"{POD}/containers/0"
    changes = {
        f"{first}/ports/1/containerPort": 54,
        f"{first}/volumeMounts/1/mountPath": "/c",
        f"{first}/env/3/valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}},
        f"{first}/env/-": {"name": "LEVEL", "value": "trace"},
        f"{first}/readinessProbe": {"exec": {"command": ["true"]}},
        f"{POD}/containers/1/name": "metrics",
        f"{POD}/volumes/0": {"name": "data", "configMap": {"name": "other"}},
        "/spec/strategy": {"type": "RollingUpdate"},
    }
    put(kube, "deployment/dns", SCRIPT, **changes)
    put(kube, "service/dns", SCRIPT, **{"/spec/ports/1/port": 54})
    survey = (await world.scan()).survey
    found = differences(survey.plan)
    assert found["deployment/dns", "containers[dns].env[LEVEL#3]"] == ('"trace"', None)
    assert ("deployment/dns", "containers[dns].ports[54/UDP]") in found and not survey.gaps
    await fixed(world)
    assert specs(kube) == before

    await world.run("revert 1")
    await fixed(world, 2)
    (container, _) = specs(kube)[0]["template"]["spec"]["containers"]
    assert container["env"][-1] == {"name": "LEVEL", "value": "trace"}


@pytest.mark.slow
async def test_a_repeated_variables_order_counts_when_it_changes_a_value(kube, watch_cluster):
    kube.write(DNS)("create -f", str(kube.path))
    world, before = await watch_cluster(), specs(kube)
    path = f"{POD}/containers/0/env"
    info, flags, warn, empty = before[0]["template"]["spec"]["containers"][0]["env"]
    put(kube, "deployment/dns", **{path: [empty, info, flags, warn]})
    scanned = await world.scan()
    assert (scanned.result, scanned.survey.unchecked) == ("clean", ())

    twice = [{"name": "NEW", "value": value} for value in "12"]
    by_hand = {path: [info, warn, flags, empty, *twice], f"{POD}/imagePullSecrets": [{"name": "x"}]}
    put(kube, "deployment/dns", **by_hand)
    assert {path for _, path in differences((await world.scan()).survey.plan)} == {
        "containers[dns].env (order)",
        "containers[dns].env[NEW]",
        "containers[dns].env[NEW#2]",
        "imagePullSecrets",
    }
    await fixed(world)
    assert specs(kube) == before


def test_edits_between_lists_with_repeated_names_can_be_undone_and_applied():
    entries = [{"name": name, "value": value} for name, value in ("A1", "A2", "A3", "B1")]
    lists = [list(each) for size in (1, 3) for each in itertools.permutations(entries, size)]
    for old, new in itertools.product(lists, repeat=2):
        before, after = {"env": old}, {"env": new}
        found = edits.between(before, after)
        assert edits.undone(after, found) == before and edits.applied(before, found) == after
