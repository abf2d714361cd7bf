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


def _clashing(clash: Clash, changed: Sequence[Edit]) -> list[Edit]:
    """Return the edits that undo the clash, out of those that lead to a valid object."""
    found = [
        edit
        for edit in changed
        if _editors(clash.live, [edit]) and edits.overlaps(edit, clash.planned.edits)
        if any(_beside(edit, field) for field in clash.invalid_fields)
    ]
    # What a person removed to make room has no manager.
    emptied = [edit.path[:-1] for edit in found if edit.after is None]
    return found + [edit for edit in changed if edit.before is None and edit.path[:-1] in emptied]


def _undoing(clash: Clash, working: Json) -> list[Edit]:
    """Prefer the working revision's values, since the planned ones may need the chart's hooks.

    Where that revision lacks the enclosing block, going back would remove more than was reviewed.
    """
    live, planned = clash.live, clash.planned.edits
    before = fields.wanted(live, working, _editors(live, planned)) if working else {}

    def has_block(edit: Edit) -> bool:
        return edits.value_at(before, edit.path[:-1]) is not None

    forward = [edit for edit in _clashing(clash, planned) if not has_block(edit)]
    back = _clashing(clash, edits.between(live, before)) if working else []
    return forward + [edit for edit in back if not edits.overlaps(edit, forward)]


def undoing(clashes: Iterable[Clash], working: Mapping[Ref, Json]) -> Iterator[Write]:
    """Yield the smallest writes after which Helm's own are valid."""
    for clash in clashes:
        if undo := _undoing(clash, working.get(clash.planned.ref, {})):
            yield replace(clash.planned, wanted=edits.applied(clash.live, undo), edits=undo)
