"""Comparing declared objects with live ones, by a dry run on the server."""

import asyncio
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from driftgate_adapters.backends.kubernetes import edits, fields, secrets
from driftgate_adapters.backends.kubernetes.cluster import Cluster, Denied
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.manifests import Unread
from driftgate_adapters.backends.kubernetes.objects import (
    PARENT_KINDS,
    SHAPE_ERRORS,
    Json,
    Ref,
    dig,
    parse_time,
)
from driftgate_adapters.backends.kubernetes.scaling import REPLICAS
from driftgate_adapters.backends.kubernetes.writes import Write, patch_for
from driftgate_core.errors import BackendError
from driftgate_core.model.plan import Action, Cause
from driftgate_core.text import one_line

_IMMUTABLE = re.compile(
    "immutable|may not change|cannot change|may not be changed|updates to statefulset spec", re.I
)
# These write whole manifests, so a difference in their fields may well be new code.
DEPLOY_MANAGERS = ("kubectl-client-side-apply", "kubectl-create", "helm")
_APPLY_ORDER = (
    *PARENT_KINDS, "PriorityClass", "StorageClass", "ServiceAccount", "Secret", "ConfigMap",
    "PersistentVolumeClaim", "ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding", "Service",
)  # fmt: skip


class Wanted(Protocol):
    async def __call__(self, live: Json, declared: Json, *, with_additions: bool = True) -> Json:
        """Return what the live object should become.

        If `with_additions` is false, all its undeclared fields stay.
        """


@dataclass
class Declared:
    # Each object has its namespace filled in, or removed if its kind has none.
    objects: dict[Ref, Json] = field(default_factory=dict)
    # Those that can't be compared, and why.
    errors: dict[Ref, str] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    # Ask `unread.may_declare` before taking an object for one that has left the manifests.
    unread: Unread = field(default_factory=Unread)

    @property
    def is_complete(self) -> bool:
        """Whether every manifest could be read."""
        return not self.unread.broken


@dataclass
class Comparison:
    # In the order to apply them.
    writes: list[Write] = field(default_factory=list)
    live: dict[Ref, Json] = field(default_factory=dict)
    seen: set[Ref] = field(default_factory=set)
    errors: dict[Ref, str] = field(default_factory=dict)
    # Descriptions of the objects that had nothing to be compared with.
    skipped: list[str] = field(default_factory=list)


def _safe_message(error: Exception) -> str:
    """Return a message that is safe to show. Other errors' text could quote a secret."""
    return (
        str(error) if isinstance(error, BackendError) else "One of its fields has the wrong type."
    )


def edited_by(live: Json, changed: Sequence[Edit]) -> Iterator[str]:
    """Yield the clients that last wrote these fields. The server keeps one time per client."""
    found = (
        entry for edit in changed if not edit.reorders for entry in fields.owners(live, edit.path)
    )
    times = {
        one_line(entry["manager"]): parse_time(entry.get("time"))
        for entry in found
        if entry["operation"] != "Apply"
        or not fields.is_among(entry["manager"], ("kubectl", "helm"))
        if entry["manager"] not in DEPLOY_MANAGERS
    }
    for manager, at in sorted(times.items()):
        yield manager + (f" on {at:%-d %b %H:%M} UTC" if at else "")


def deployer_of(live: Collection[Json]) -> str | None:
    """Return the field manager that deploys these objects with server-side apply, if any.

    A client that applies only a few fields doesn't count.
    """
    tally = Counter[str]()
    for item in live:
        deploying = (
            entry
            for entry in fields.entries(item)
            if entry["operation"] == "Apply" or entry["manager"] in DEPLOY_MANAGERS
        )
        main = max(deploying, key=lambda entry: len(str(entry["fieldsV1"])), default=None)
        if main and main["operation"] == "Apply":
            tally[main["manager"]] += 1
    return min(tally, key=lambda name: (-tally[name], name), default=None)


async def resolve(cluster: Cluster, declared: Sequence[Json]) -> Declared:
    scopes = {
        (dig(item, "spec", "group"), dig(item, "spec", "names", "kind")): dig(item, "spec", "scope")
        for item in declared
        if item["kind"] == "CustomResourceDefinition"
    }
    found, by_address = Declared(), dict[str, Ref]()
    for given in declared:
        ref = Ref.of(given)
        try:
            item = secrets.as_stored(given)
            secrets.learn_from(cluster.redactor, item)
            if not dig(item, "metadata", "name"):
                found.skipped.append(one_line(f"a {ref.kind} with no name of its own"))
                continue
            ref = await _in_its_namespace(cluster, ref, scopes.get((ref.group, ref.kind)))
            item = _as_sent(ref, item)
        except (BackendError, *SHAPE_ERRORS) as error:
            found.errors[ref] = _safe_message(error)
            continue
        first = by_address.setdefault(ref.address(cluster.default_namespace), ref)
        if found.objects.setdefault(first, item) != item:
            found.errors[first] = "It is declared twice, in different ways. Remove one."
    return found


async def _in_its_namespace(cluster: Cluster, ref: Ref, declared_scope: str | None) -> Ref:
    resource = await cluster.resource(ref.api_version, ref.kind)
    namespaced = resource["namespaced"] if resource else declared_scope != "Cluster"
    return replace(
        ref, namespace=(ref.namespace or cluster.default_namespace) if namespaced else ""
    )


class Comparer:
    def __init__(self, cluster: Cluster, wanted: Wanted) -> None:
        self._cluster, self._wanted = cluster, wanted

    async def compare(self, resolved: Declared) -> Comparison:
        declared = resolved.objects
        result = Comparison(errors=dict(resolved.errors), skipped=list(resolved.skipped))

        async def fetch(ref: Ref) -> None:
            if live := await self._cluster.get(ref):
                secrets.learn_from(self._cluster.redactor, live)
                result.live[ref] = live

        async def compare_one(ref: Ref) -> None:
            live = result.live.get(ref)
            write: Write | None
            if live is None and _deletes_itself(declared[ref]):
                address = ref.address(self._cluster.default_namespace)
                result.skipped.append(f"{address}, which deletes itself when done")
                return
            if live is None:
                write = await self._missing(ref, declared, result)
            elif dig(live, "metadata", "deletionTimestamp"):
                raise BackendError("It is being deleted. Scan again when it has gone.")
            else:
                write = await self._differing(ref, live, declared[ref])
            result.writes += filter(None, [write])
            result.seen.add(ref)

        async def record_errors(step: Callable[[Ref], Awaitable[None]], ref: Ref) -> None:
            try:
                await step(ref)
            except (BackendError, *SHAPE_ERRORS) as error:
                result.errors[ref] = _safe_message(error)

        for step in (fetch, compare_one):
            await asyncio.gather(
                *(record_errors(step, ref) for ref in declared if ref not in result.errors)
            )
        rank = {kind: number for number, kind in enumerate(_APPLY_ORDER)}
        result.writes.sort(
            key=lambda write: (rank.get(write.ref.kind, len(rank)), write.ref.address(""))
        )
        return result

    async def _missing(self, ref: Ref, declared: dict[Ref, Json], result: Comparison) -> Write:
        item = declared[ref]
        write = Write(ref, Action.CREATE, None, item, edits.between({}, item), Cause.UNKNOWN)
        write.notes.append("it is missing")
        keys = (key for key in ("finalizers", "ownerReferences") if item["metadata"].get(key))
        write.edits += (Edit(("metadata", key), None, item["metadata"][key]) for key in keys)
        try:
            await self._cluster.write("POST", ref, item, dry_run=True)
        except Denied as denied:
            absent = [
                other for other_ref, other in declared.items() if other_ref not in result.live
            ]
            if denied.status != 404 or not any(needs(ref, each) for each in absent):
                raise
        return write

    async def _differing(self, ref: Ref, live: Json, declared: Json) -> Write | None:
        wanted = await self._wanted(live, declared)
        if not edits.between(live, wanted):
            return None
        try:
            write = await self.update(live, wanted)
        except Denied as denied:
            if (
                denied.status != 422
                or not _IMMUTABLE.search(denied.raw_message)
                or ref.kind in PARENT_KINDS
            ):
                raise
            # Without the server's defaults, what the manifest itself changes is the clearer diff.
            own = await self._wanted(live, declared, with_additions=False)
            changed = edits.between(live, own) or edits.between(live, wanted)
            await self._check_create(ref, declared)
            write = Write(ref, Action.REPLACE, live, declared, changed)
            write.refused_in_place, write.immutable = True, denied.fields
        if write:
            write.cause = Cause.OUTSIDE if any(edited_by(live, write.edits)) else Cause.UNKNOWN
            if dig(declared, *REPLICAS) is None:
                _note_scale_up(write)
        return write

    async def update(self, live: Json, wanted: Json) -> Write | None:
        """Plan an update with a dry run, leaving out what webhooks change on every write."""
        ref, cluster = Ref.of(live), self._cluster
        result = await cluster.write("PATCH", ref, patch_for(live, wanted), dry_run=True)
        if not (changed := edits.between(live, result)):
            return None
        untouched = await cluster.write("PATCH", ref, {}, dry_run=True)
        injected = [edit.path for edit in edits.between(live, untouched)]
        changed = [edit for edit in changed if edit.path not in injected]
        return Write(ref, Action.UPDATE, live, wanted, changed) if changed else None

    async def _check_create(self, ref: Ref, declared: Json) -> None:
        """Check that the server would create the object, before the old one is deleted."""
        try:
            await self._cluster.write("POST", ref, declared, dry_run=True)
        except Denied as denied:
            # Its name, port and quota are taken only until the old one goes.
            if denied.status != 409 and not re.search(
                "already allocated|exceeded quota", denied.raw_message
            ):
                raise


def _as_sent(ref: Ref, item: Json) -> Json:
    metadata = {**item["metadata"], "namespace": ref.namespace}
    # A manifest that was saved from a cluster still has these.
    for key in ("uid", "resourceVersion", "managedFields"):
        metadata.pop(key, None)
    # The server gives a Job with no labels those of its pods.
    if ref.kind == "Job" and not metadata.get("labels"):
        metadata["labels"] = dig(item, "spec", "template", "metadata", "labels")
    return {**item, "metadata": metadata}


def _deletes_itself(item: Json) -> bool:
    return item["kind"] == "Job" and dig(item, "spec", "ttlSecondsAfterFinished") is not None


def _note_scale_up(write: Write) -> None:
    """Note on the write that it scales up from zero a workload that declares no replicas."""
    for edit in write.edits:
        if edit.path == REPLICAS and edit.before == 0:
            write.cause, write.keeps_replicas = Cause.OUTSIDE, edit.after != 1
            write.notes.append("scaled to zero, and no number is declared")


def needs(ref: Ref, other: Json) -> bool:
    """Whether the other object is the namespace or the CRD that this one needs."""
    if other["kind"] == "Namespace":
        return bool(dig(other, "metadata", "name") == ref.namespace)
    defines = (dig(other, "spec", "group"), dig(other, "spec", "names", "kind"))
    return other["kind"] == "CustomResourceDefinition" and defines == (ref.group, ref.kind)
