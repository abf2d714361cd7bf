"""Hand edits that would make Helm's write invalid, and so fail the release halfway.

Helm merges its manifest into the live object. After a port was changed by hand, that gives two
ports with one name. After a probe's handler was, it gives two handlers.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from driftgate_adapters.backends.kubernetes import edits, fields
from driftgate_adapters.backends.kubernetes.cluster import Cluster, Denied
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.objects import Json, Ref
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_core.model.plan import Action

_INVALID = 422
_INDEX = re.compile(r"\[[^\]]*\]")


@dataclass(frozen=True)
class Clash:
    """A hand-edited object for which the server would refuse Helm's write."""

    planned: Write
    live: Json
    invalid_fields: Sequence[str]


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


def _editors(live: Json, changed: Iterable[Edit]) -> set[str]:
    return {name for edit in changed for name in fields.managers(live, edit.path)} - {"helm"}


async def find(
    cluster: Cluster, planned: Sequence[Write], declared: Mapping[Ref, Json]
) -> list[Clash]:
    found = []
    for write in planned:
        if not (write.action is Action.UPDATE and write.live and write.ref in declared):
            continue
        if not _editors(write.live, write.edits):
            continue
        if invalid := await _invalid_fields(cluster, write.ref, declared[write.ref]):
            found.append(Clash(write, write.live, invalid))
    return found


def undoing(clashes: Iterable[Clash], working: Mapping[Ref, Json]) -> Iterator[Write]:
    """Yield the writes that put the clashing fields back to a working revision's values.

    The planned values won't do: they may need the chart's hooks, or objects that don't exist yet.
    """
    for clash in (each for each in clashes if each.planned.ref in working):
        live, planned = clash.live, clash.planned
        editors = _editors(live, planned.edits)
        back = edits.between(live, fields.wanted(live, working[planned.ref], editors))
        clashing = [
            edit
            for edit in back
            if _editors(live, [edit]) and edits.overlaps(edit, planned.edits)
            if any(_beside(edit, field) for field in clash.invalid_fields)
        ]
        # What a person removed to make room has no manager.
        emptied = [edit.path[:-1] for edit in clashing if edit.after is None]
        clashing += (edit for edit in back if edit.before is None and edit.path[:-1] in emptied)
        if clashing:
            yield replace(planned, wanted=edits.applied(live, clashing), edits=clashing)
