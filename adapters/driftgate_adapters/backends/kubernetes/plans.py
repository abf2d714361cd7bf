"""Turning writes into a plan that people can review."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.kubernetes import secrets
from driftgate_adapters.backends.kubernetes.blast_radius import BlastRadius
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.objects import dig, wanted_pods
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_core.model.catalog import Order
from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from driftgate_core.model.plan import CANT_FIX, Action, Cause, Change, Diff
from driftgate_core.redaction import Redactor
from driftgate_core.text import one_line, some


@dataclass
class Draft:
    """The writes and notes of an action or a fix, before its blast radius is known."""

    writes: list[Write]
    revert_notes: list[str] = field(default_factory=list)
    subject: str = ""
    caution: str = ""
    remark: str = ""
    unchecked: list[str] = field(default_factory=list)
    # Whether the fields that it overwrites are kept for `revert`, or else the order that undoes it.
    restorable: bool = False
    inverse: Order | None = None


def _forces_replacement(edit: Edit, immutable: Iterable[str]) -> bool:
    steps = list(edit.keys)
    named = (re.sub(r"\[.*?\]", "", each).split(".") for each in immutable)
    return any(len(path) > 1 and path[: len(steps)] == steps[: len(path)] for path in named)


def _facts(write: Write, *sides: str) -> object:
    edits = [(edit.path, *(getattr(edit, side) for side in sides)) for edit in write.edits]
    # A restart's annotation is the time of the plan, so it differs each time.
    return [
        write.ref.for_digest(),
        write.action,
        write.verb,
        edits if write.verb != "restart" else None,
    ]


def digest_of(writes: Sequence[Write]) -> object:
    """Return the facts about these writes that a plan's digest covers.

    They leave out the object's version, which changes with every change of status.
    """
    return [
        (
            _facts(write, "before", "after"),
            write.uid,
            None if write.action is Action.UPDATE else write.wanted,
        )
        for write in writes
    ]


def change_of(write: Write, address: str, redactor: Redactor, provisions: Provisions) -> Change:
    diffs: list[Diff] = []
    for edit in write.edits if write.verb != "restart" else ():
        forces = _forces_replacement(edit, write.immutable)
        shown = secrets.redacted_diffs(write.ref.kind, edit, redactor)
        diffs += (replace(each, forces_replacement=forces) for each in shown)
    # Labels matter less than what runs.
    diffs.sort(key=lambda diff: (not diff.forces_replacement, diff.attribute == "metadata"))
    notes = [*write.notes]
    if write.refused_in_place and not any(diff.forces_replacement for diff in diffs):
        notes.append("it can't be changed in place")
    note = one_line(redactor.text("; ".join(notes)))
    weakened = partial(provisions.security.weakened, write.ref.kind, hide=redactor.text)
    live, wanted = write.live, write.wanted
    drifted = live and wanted and write.cause is not Cause.ORDERED
    return Change(
        address,
        write.action,
        write.cause,
        provisions.digest(_facts(write, "after")),
        tuple(diffs),
        note,
        write.verb,
        weakens=weakened(wanted, live) if drifted else (),
        fix_weakens=weakened(live, wanted) if wanted else (),
        remembered=write.remembered,
    )


def blocked_change(
    write: Write, address: str, redactor: Redactor, provisions: Provisions
) -> Change:
    return replace(change_of(write, address, redactor, provisions), verb=CANT_FIX, fix_weakens=())


def whole(writes: Sequence[Write], blocked: Sequence[Write]) -> list[Write]:
    """Return one write for each object, with both the edits that a fix makes and the others."""
    joined = {write.ref: write for write in writes}
    for write in blocked:
        fixable = joined[write.ref].edits if write.ref in joined else []
        joined[write.ref] = replace(write, edits=[*fixable, *write.edits])
    return list(joined.values())


def partial_caution(writes: Sequence[Write], blocked: Sequence[Write]) -> str:
    """Return a warning if a fix leaves an object as neither it nor its code has been."""
    partly = {write.ref for write in writes} & {write.ref for write in blocked}
    names = some(sorted(ref.name for ref in partly), 3)
    return f"This fixes only part of {names}. The server refuses the rest." if partly else ""


def loses_volumes(write: Write) -> bool:
    """Whether the write deletes the volume claims of a StatefulSet along with its pods."""
    if not write.live or write.ref.kind != "StatefulSet":
        return False
    policy = dig(
        write.live if write.action.destroys else write.wanted,
        "spec",
        "persistentVolumeClaimRetentionPolicy",
    )
    if write.action.destroys:
        return bool(dig(policy, "whenDeleted") == "Delete")
    return dig(policy, "whenScaled") == "Delete" and wanted_pods(write.wanted or {}) < wanted_pods(
        write.live
    )


def loses_data(write: Write) -> bool:
    return (write.action.destroys and not write.is_recreatable) or loses_volumes(write)


def jobs_started(writes: Sequence[Write], default_namespace: str) -> list[str]:
    starting = (write.ref for write in writes if write.wanted and write.action is not Action.UPDATE)
    return [
        f"{ref.address(default_namespace)}, whose work no revert undoes"
        for ref in starting
        if ref.kind == "Job"
    ]


def envelope_of(writes: Sequence[Write], radius: BlastRadius) -> Envelope:
    refs = [write.ref for write in writes]
    shared = any(not write.ref.namespace and write.action is not Action.CREATE for write in writes)
    cluster_wide = any(not ref.namespace and ref.kind != "Namespace" for ref in refs)
    if any(ref.kind == "Node" for ref in refs):
        impact = Impact.NODE
    elif (
        shared
        or cluster_wide
        or radius.workloads > 1
        or len({ref.namespace for ref in refs} - {""}) > 1
    ):
        impact = Impact.TENANT
    else:
        impact = Impact.SERVICE if radius.workloads or radius.dependents or refs[1:] else Impact.ONE
    destroys = any(map(loses_data, writes))
    return Envelope(Reversibility.IRREVERSIBLE if destroys else Reversibility.RECOVERABLE, impact)


def limits_of_revert(
    writes: Sequence[Write], redactor: Redactor, default_namespace: str
) -> list[str]:
    """Return notes on what `revert` won't bring back, and what to do instead."""
    gone = [
        write.ref.address(default_namespace)
        for write in writes
        if write.action.destroys and loses_data(write)
    ]
    hidden = [
        write.ref.address(default_namespace)
        for write in writes
        if write.action is Action.UPDATE
        and not all(secrets.can_be_stored(write.ref.kind, edit, redactor) for edit in write.edits)
    ]
    notes = []
    if gone:
        notes.append(
            f"The old {some(gone, 3)} is deleted, with any data in it. To go back, apply the "
            "earlier manifest and restore the data from a backup."
        )
    if any(map(loses_volumes, writes)):
        notes.append("Deleted volumes come back only from a backup.")
    if hidden:
        notes.append(
            f"The secret values in {some(hidden, 3)} aren't kept. To go back, set them again from "
            "wherever they came from."
        )
    return notes
