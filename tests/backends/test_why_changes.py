"""When a workload's latest rollout is said to have happened."""

from types import SimpleNamespace

import pytest

from driftgate_adapters.backends.kubernetes.why.changes import latest_rollout
from driftgate_core.redaction import Redactor


def on(day):
    return f"2025-01-{day:02}T00:00:00Z"


def written(day, fields):
    return [{"manager": "helm", "time": on(day), "fieldsV1": fields}]


def record(number, created, **more):
    owner = {"uid": "1", "controller": True}
    metadata = {"creationTimestamp": on(created), "ownerReferences": [owner], **more}
    template = {"metadata": {}, "spec": {"containers": []}}
    return {"metadata": metadata, "revision": number, "spec": {"template": template}}


@pytest.mark.parametrize(
    ("current", "day"),
    [
        (record(4, 3, managedFields=written(3, {"f:revision": {}})), 3),
        (record(4, 1), 9),
        (record(4, 3, annotations={"deployment.kubernetes.io/revision-history": "2"}), 9),
        (record(4, 3, managedFields=written(9, {"f:revision": {}})), 9),
    ],
)
async def test_going_back_to_a_template_is_dated_by_the_write(current, day):
    async def listed(kind, namespace):
        return [record(3, 2), current]

    reader = SimpleNamespace(listed=listed, cluster=SimpleNamespace(redactor=Redactor()))
    fields = written(9, {"f:spec": {"f:template": {}}})
    metadata = {"name": "web", "uid": "1", "managedFields": fields}
    workload = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata}
    assert (await latest_rollout(reader, workload)).at.day == day
