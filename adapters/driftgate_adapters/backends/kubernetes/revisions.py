"""The revisions of a workload's pod template that the cluster still has."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass

from driftgate_adapters.backends.kubernetes.objects import Json, controller_of, dig, name_of

_NUMBER = ("metadata", "annotations", "deployment.kubernetes.io/revision")


@dataclass(frozen=True)
class Revision:
    number: int
    template: Json
    # The ReplicaSet or ControllerRevision that keeps it.
    record: Json

    def made(self, pod: Json) -> bool:
        labels = dig(pod, "metadata", "labels") or {}
        mark = labels.get("pod-template-hash") or labels.get("controller-revision-hash")
        return bool(mark) and name_of(self.record).endswith(str(mark))


def record_kind(workload: Json) -> str:
    return "ReplicaSet" if workload["kind"] == "Deployment" else "ControllerRevision"


def revisions_of(workload: Json, records: Iterable[Json]) -> list[Revision]:
    """Return the workload's revisions among these records, oldest first."""
    found = []
    for record in records:
        if controller_of(record).get("uid") == workload["metadata"]["uid"]:
            template = copy.deepcopy(dig(record.get("data") or record, "spec", "template"))
            template.pop("$patch", None)
            template["metadata"].pop("creationTimestamp", None)
            (dig(template, "metadata", "labels") or {}).pop("pod-template-hash", None)
            number = int(record.get("revision") or dig(record, *_NUMBER) or 0)
            found.append(Revision(number, template, record))
    return sorted(found, key=lambda revision: revision.number)
