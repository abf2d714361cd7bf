"""Comparing declared objects with live ones, by a dry run on the server."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from driftgate_adapters.backends.kubernetes import (
    dry_runs,
    duplicates,
    edits,
    estimates,
    fields,
    refusals,
    secrets,
)
from driftgate_adapters.backends.kubernetes.cluster import Cluster, Denied
from driftgate_adapters.backends.kubernetes.dry_runs import Outcome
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
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_core.errors import BackendError
from driftgate_core.model.plan import Action, Cause
from driftgate_core.text import one_line, some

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
    # Each form of an object that a chart renders in several ways, the likeliest first.
    versions: dict[Ref, list[Json]] = field(default_factory=dict)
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
    # Drift that no fix can mend, with a note on why. The object may be in `writes` as well.
    blocked: list[Write] = field(default_factory=list)
    # What an account that only observes may not read.
    forbidden: list[Ref] = field(default_factory=list)
    # Those that were compared without a dry run, which the account may not make.
    estimated: list[Ref] = field(default_factory=list)
    live: dict[Ref, Json] = field(default_factory=dict)
    seen: set[Ref] = field(default_factory=set)
    errors: dict[Ref, str] = field(default_factory=dict)
    # Descriptions of the objects that had nothing to be compared with.
    skipped: list[str] = field(default_factory=list)

    @property
    def uncreatable(self) -> set[Ref]:
        """What is declared, isn't known to exist, and no fix would create."""
        return {*self.errors, *(write.ref for write in self.blocked)} - self.live.keys()


@dataclass(frozen=True)
class Scanning:
    """Has a comparison keep the drift that the server refuses to mend, and not fail on it."""

    estimator: estimates.Estimator
    # Nothing will be applied, so the account needs no permission to write.
    only_observes: bool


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


async def resolve(cluster: Cluster, declared: Sequence[Json], *, by_helm: bool = False) -> Declared:
    """Name each object as the server does. Only Helm may declare one in two ways."""
    scopes = {
        (dig(item, "spec", "group"), dig(item, "spec", "names", "kind")): dig(item, "spec", "scope")
        for item in declared
        if item["kind"] == "CustomResourceDefinition"
    }
    found, by_address, forms = Declared(), dict[str, Ref](), dict[Ref, list[Json]]()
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
        forms.setdefault(first, []).append(item)
    for ref, items in forms.items():
        own = [item for item in items if item["apiVersion"] == ref.api_version]
        found.objects[ref] = own[-1]
        if all(item == items[0] for item in items):
            continue
        if by_helm:
            found.versions[ref] = duplicates.possible_results(own)
        else:
            found.errors[ref] = "It is declared twice, in different ways. Remove one."
    return found


async def _in_its_namespace(cluster: Cluster, ref: Ref, declared_scope: str | None) -> Ref:
    resource = await cluster.resource(ref.api_version, ref.kind)
    namespaced = resource["namespaced"] if resource else declared_scope != "Cluster"
    return replace(
        ref, namespace=(ref.namespace or cluster.default_namespace) if namespaced else ""
    )


class Comparer:
    def __init__(self, cluster: Cluster, wanted: Wanted, scanning: Scanning | None = None) -> None:
        self._cluster, self._wanted, self._scanning = cluster, wanted, scanning

    async def compare(self, resolved: Declared) -> Comparison:
        declared = resolved.objects
        result = Comparison(errors=dict(resolved.errors), skipped=list(resolved.skipped))

        async def fetch(ref: Ref) -> None:
            try:
                live = await self._cluster.get(ref)
            except Denied as denied:
                if not self._is_excused(denied):
                    raise
                result.forbidden.append(ref)
                return
            if live:
                secrets.learn_from(self._cluster.redactor, live)
                result.live[ref] = live

        async def compare_one(ref: Ref) -> None:
            live = result.live.get(ref)
            if live is None and _deletes_itself(declared[ref]):
                address = ref.address(self._cluster.default_namespace)
                result.skipped.append(f"{address}, which deletes itself when done")
                return
            if live is None:
                outcome = await self._missing(ref, declared, result)
            elif dig(live, "metadata", "deletionTimestamp"):
                raise BackendError("It is being deleted. Scan again when it has gone.")
            else:
                outcome = await self._nearest(
                    ref, live, resolved.versions.get(ref, [declared[ref]])
                )
            result.writes += filter(None, [outcome.write])
            result.blocked += filter(None, [outcome.blocked])
            if outcome.refusal and refusals.is_failure(outcome.refusal):
                result.errors[ref] = str(outcome.refusal)
                return
            if outcome.refusal and refusals.lacks_permission(outcome.refusal) and live:
                result.estimated.append(ref)
            result.seen.add(ref)

        async def record_errors(step: Callable[[Ref], Awaitable[None]], ref: Ref) -> None:
            try:
                await step(ref)
            except (BackendError, *SHAPE_ERRORS) as error:
                result.errors[ref] = _safe_message(error)

        for step in (fetch, compare_one):
            done = {*result.errors, *result.forbidden}
            await asyncio.gather(*(record_errors(step, ref) for ref in declared if ref not in done))
        _block_dependents(result)
        rank = {kind: number for number, kind in enumerate(_APPLY_ORDER)}
        for writes in (result.writes, result.blocked):
            writes.sort(
                key=lambda write: (rank.get(write.ref.kind, len(rank)), write.ref.address(""))
            )
        return result

    def _is_excused(self, denied: Denied) -> bool:
        observes = self._scanning is not None and self._scanning.only_observes
        return observes and refusals.lacks_permission(denied)

    async def _missing(self, ref: Ref, declared: dict[Ref, Json], result: Comparison) -> Outcome:
        item = declared[ref]
        shown = estimates.showable(ref, edits.between({}, item))
        write = Write(ref, Action.CREATE, None, item, shown, Cause.UNKNOWN)
        write.notes.append("it is missing")
        keys = (key for key in ("finalizers", "ownerReferences") if item["metadata"].get(key))
        write.edits += (Edit(("metadata", key), None, item["metadata"][key]) for key in keys)
        try:
            await self._cluster.write("POST", ref, item, dry_run=True)
        except Denied as denied:
            absent = [
                other for other_ref, other in declared.items() if other_ref not in result.live
            ]
            comes_later = denied.status == 404 and any(needs(ref, each) for each in absent)
            if comes_later or self._is_excused(denied):
                return Outcome(write)
            # A wrong namespace or a misspelt kind is a mistake, and not a missing object.
            if not self._scanning or denied.status in (404, 409) or refusals.is_malformed(denied):
                raise
            write.notes.append(refusals.way_forward(denied))
            return Outcome(blocked=write, refusal=denied)
        return Outcome(write)

    async def _nearest(self, ref: Ref, live: Json, versions: Sequence[Json]) -> Outcome:
        """Compare the object with whichever of its declared versions it is most like."""
        outcomes = [await self._differing(ref, live, version) for version in versions]
        return min(outcomes, key=lambda outcome: sum(len(write.edits) for write in outcome.drift))

    async def _differing(self, ref: Ref, live: Json, declared: Json) -> Outcome:
        wanted = await self._wanted(live, declared)
        if not edits.between(live, wanted):
            return Outcome()
        try:
            outcome = Outcome(await self.update(live, wanted))
        except Denied as denied:
            outcome = await self._refused(ref, live, declared, wanted, denied)
        for write in outcome.drift:
            write.cause = Cause.OUTSIDE if any(edited_by(live, write.edits)) else Cause.UNKNOWN
            if dig(declared, *REPLICAS) is None:
                _note_scale_up(write)
        return outcome

    async def _refused(
        self, ref: Ref, live: Json, declared: Json, wanted: Json, denied: Denied
    ) -> Outcome:
        why_no_replacement = None
        if refusals.is_about_immutable_field(denied):
            write = await self._replacement(ref, live, declared, wanted)
            write.refused_in_place, write.immutable = True, denied.fields
            if refusals.may_be_replaced(write):
                try:
                    await dry_runs.check_replacement(self._cluster, ref, declared)
                    return Outcome(write)
                except Denied as again:
                    why_no_replacement = again
        if not self._scanning or denied.status in (404, 409):
            raise why_no_replacement or denied
        wanted = self._scanning.estimator.wanted(live, wanted)
        if refusals.is_malformed(denied):
            # The rest may only follow from the mistake in the manifest.
            changed = edits.between(live, wanted)
            wanted = edits.undone(wanted, [it for it in changed if not any(edited_by(live, [it]))])
        outcome = await dry_runs.split(self._cluster, live, wanted, denied)
        if self._is_excused(denied):
            return Outcome(outcome.blocked, refusal=denied)
        if blocked := outcome.blocked:
            refusal = why_no_replacement or outcome.refusal or denied
            blocked.notes.append(refusals.way_forward(refusal))
            if outcome.write:
                left = some([edit.short_field for edit in blocked.edits], 3)
                outcome.write.notes.append(f"this leaves {left}, which no fix can change")
        return outcome

    async def _replacement(self, ref: Ref, live: Json, declared: Json, wanted: Json) -> Write:
        # Without the server's defaults, what the manifest itself changes is the clearer diff.
        own = await self._wanted(live, declared, with_additions=False)
        changed = (
            edits.between(live, estimates.in_stored_form(live, own))
            or edits.between(live, estimates.in_stored_form(live, wanted))
            or edits.between(live, wanted)
        )
        return Write(ref, Action.REPLACE, live, declared, changed)

    async def update(self, live: Json, wanted: Json) -> Write | None:
        return await dry_runs.update(self._cluster, live, wanted)


def _block_dependents(result: Comparison) -> None:
    """Take out of the fix what needs a namespace or a CRD that can't be created."""
    absent = [write for write in result.blocked if write.action is Action.CREATE]
    for write in list(result.writes):
        if needed := next((it for it in absent if needs(write.ref, it.wanted or {})), None):
            write.notes.append(f"it needs {needed.ref.address('')} first")
            result.writes.remove(write)
            result.blocked.append(write)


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
    """Whether it is a Job with a time to live, or a hook that goes when it has succeeded."""
    keys = ("helm.sh/hook-delete-policy", "argocd.argoproj.io/hook-delete-policy")
    if any("succeeded" in str(dig(item, "metadata", "annotations", key)).lower() for key in keys):
        return True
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
