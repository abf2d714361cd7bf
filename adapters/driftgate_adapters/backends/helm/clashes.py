"""Hand edits that would make Helm's write invalid, and so fail the release halfway.

Helm merges its manifest into the live object. After a port was changed by hand, that gives two
ports with one name. After a probe's handler was, it gives two handlers.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from driftgate_adapters.backends.kubernetes import edits, fields
from driftgate_adapters.backends.kubernetes.cluster import Cluster, Denied
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.objects import Json, Ref
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_core.model.plan import Action

_INVALID = 422
_INDEX = re.compile(r"\[[^\]]*\]")


async def _invalid_fields(cluster: Cluster, ref: Ref, declared: Json) -> list[str]:
    try:
        await cluster.try_applying(ref, declared, manager="helm")
    except Denied as denied:
        if denied.status == _INVALID:
            return denied.fields
    return []


def _beside(edit: Edit, field: str) -> bool:
    """Whether the edit is within the same mapping or list as a field that the server named."""
    parent = tuple(_INDEX.sub("", field).split(".")[:-1])
    return bool(parent) and edit.keys[: len(parent)] == parent


async def writes_before_helm(
    cluster: Cluster, planned: Sequence[Write], declared: Mapping[Ref, Json]
) -> list[Write]:
    """Return the parts of the planned writes that must be made before Helm's.

    They are as small as can be, since new code mustn't get ahead of the chart's hooks.
    """
    writes = []
    for write in planned:
        if not (write.action is Action.UPDATE and (live := write.live)):
            continue
        by_hand = [edit for edit in write.edits if fields.managers(live, edit.path) - {"helm"}]
        if not by_hand or write.ref not in declared:
            continue
        invalid = await _invalid_fields(cluster, write.ref, declared[write.ref])
        clashing = [edit for edit in by_hand if any(_beside(edit, field) for field in invalid)]
        # What a person removed to make room has no manager.
        emptied = [edit.path[:-1] for edit in clashing if edit.after is None]
        clashing += (it for it in write.edits if it.before is None and it.path[:-1] in emptied)
        if clashing:
            writes.append(replace(write, wanted=edits.applied(live, clashing), edits=clashing))
    return writes
