"""Declared objects against live ones, with the server's dry run as the judge."""

import asyncio
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from driftgate_adapters.infra.kubernetes import edits, fields, secrets
from driftgate_adapters.infra.kubernetes.cluster import Cluster, Denied
from driftgate_adapters.infra.kubernetes.edits import Edit
from driftgate_adapters.infra.kubernetes.objects import CONTAINERS, Json, Ref, dig, moment
from driftgate_adapters.infra.kubernetes.settings import DeployedSettings
from driftgate_adapters.infra.kubernetes.surroundings import Surroundings
from driftgate_adapters.infra.kubernetes.writes import Write, patch_for
from driftgate_core.errors import BackendError
from driftgate_core.model.plan import Action, Cause
from driftgate_core.policy.holds import ignores
from driftgate_core.text import one_line

_IMMUTABLE = re.compile(
    "immutable|may not change|cannot change|may not be changed|updates to statefulset spec", re.I
)
# These write whole manifests, so a difference in their fields may well be new code.
_DEPLOYING = ("kubectl-client-side-apply", "kubectl-create", "helm")
_FIRST = (
    *CONTAINERS, "PriorityClass", "StorageClass", "ServiceAccount", "Secret", "ConfigMap",
    "PersistentVolumeClaim", "ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding", "Service",
)  # fmt: skip


@dataclass
class Comparison:
    # In the order to make them.
    writes: list[Write] = field(default_factory=list)
    live: dict[Ref, Json] = field(default_factory=dict)
    seen: set[Ref] = field(default_factory=set)
    missed: dict[Ref, str] = field(default_factory=dict)


def edited_by(live: Json, changed: Sequence[Edit]) -> Iterator[str]:
    """Who last wrote the fields that differ. The server keeps one time for each client."""
    found = (entry for edit in changed for entry in fields.owners(live, edit.path))
    times = {
        one_line(entry["manager"]): moment(entry.get("time"))
        for entry in found
        if entry["operation"] != "Apply"
        or not fields.is_among(entry["manager"], ("kubectl", "helm"))
        if entry["manager"] not in _DEPLOYING
    }
    for manager, at in sorted(times.items()):
        yield manager + (f" on {at:%-d %b %H:%M} UTC" if at else "")


def deployer_of(live: Collection[Json]) -> str | None:
    """Who deploys these with server-side apply. A client that applies only a few fields doesn't."""
    tally = Counter[str]()
    for item in live:
        deploying = (
            it
            for it in fields.entries(item)
            if it["operation"] == "Apply" or it["manager"] in _DEPLOYING
        )
        main = max(deploying, key=lambda it: len(str(it["fieldsV1"])), default=None)
        if main and main["operation"] == "Apply":
            tally[main["manager"]] += 1
    return min(tally, key=lambda name: (-tally[name], name), default=None)


class Comparer:
    def __init__(
        self,
        cluster: Cluster,
        around: Surroundings,
        settings: DeployedSettings,
        hands: Collection[str],
        overwrites: bool = False,
    ) -> None:
        """With `overwrites`, controllers' and ignored fields count too."""
        self._overwrites = overwrites
        # What it couldn't judge, and why.
        self.skipped: list[str] = []
        self._cluster, self._around, self._settings, self._hands = cluster, around, settings, hands

    async def placed(self, declared: Sequence[Json]) -> dict[Ref, Json]:
        """Each object by where it belongs, with its namespace filled in or taken out."""
        scopes = {
            (dig(it, "spec", "group"), dig(it, "spec", "names", "kind")): dig(it, "spec", "scope")
            for it in declared
            if it["kind"] == "CustomResourceDefinition"
        }
        found: dict[Ref, Json] = {}
        for item in map(secrets.as_stored, declared):
            secrets.learn_from(self._cluster.redactor, item)
            ref = Ref.of(item)
            if not dig(item, "metadata", "name"):
                self.skipped.append(one_line(f"a {ref.kind} with no name of its own"))
                continue
            resource = await self._cluster.resource(ref.api_version, ref.kind)
            namespaced = (
                resource["namespaced"]
                if resource
                else scopes.get((ref.group, ref.kind)) != "Cluster"
            )
            ref = replace(ref, namespace=(ref.namespace or self._cluster.home) * namespaced)
            if ref in found:
                raise BackendError(
                    f"{ref.address(self._cluster.home)} is declared twice. Remove one."
                )
            metadata = {**item["metadata"], "namespace": ref.namespace}
            # A manifest that was saved from a cluster still has these.
            for key in ("uid", "resourceVersion", "managedFields"):
                metadata.pop(key, None)
            # The server gives a Job with no labels those of its pods.
            if ref.kind == "Job" and not metadata.get("labels"):
                metadata["labels"] = dig(item, "spec", "template", "metadata", "labels")
            found[ref] = {**item, "metadata": metadata}
        return found

    async def compare(self, declared: dict[Ref, Json]) -> Comparison:
        made = Comparison()

        async def fetch(ref: Ref) -> None:
            try:
                if live := await self._cluster.get(ref):
                    secrets.learn_from(self._cluster.redactor, live)
                    made.live[ref] = live
            except Denied as denied:
                made.missed[ref] = str(denied)

        async def judge(ref: Ref) -> None:
            try:
                live = made.live.get(ref)
                write: Write | None
                if live is None:
                    write = await self._missing(ref, declared, made)
                elif dig(live, "metadata", "deletionTimestamp"):
                    raise Denied("It is being deleted. Scan again when it has gone.", 409, {})
                else:
                    write = await self._differing(ref, live, declared[ref])
                made.writes += filter(None, [write])
                made.seen.add(ref)
            except Denied as denied:
                made.missed[ref] = str(denied)

        for step in (fetch, judge):
            calls = [step(ref) for ref in declared if ref not in made.missed]
            for outcome in await asyncio.gather(*calls, return_exceptions=True):
                if outcome:
                    raise outcome
        rank = {kind: number for number, kind in enumerate(_FIRST)}
        made.writes.sort(key=lambda it: (rank.get(it.ref.kind, len(rank)), it.ref.address("")))
        return made

    async def _missing(self, ref: Ref, declared: dict[Ref, Json], made: Comparison) -> Write | None:
        item = declared[ref]
        if ref.kind == "Job" and dig(item, "spec", "ttlSecondsAfterFinished") is not None:
            self.skipped.append(
                f"{ref.address(self._cluster.home)}, which deletes itself when done"
            )
            return None
        write = Write(ref, Action.CREATE, None, item, edits.between({}, item), Cause.UNKNOWN)
        write.notes.append("it is missing")
        ties = (key for key in ("finalizers", "ownerReferences") if item["metadata"].get(key))
        write.edits += (Edit(("metadata", key), None, item["metadata"][key]) for key in ties)
        try:
            await self._cluster.write("POST", ref, item, dry_run=True)
        except Denied as denied:
            absent = [it for at, it in declared.items() if at not in made.live]
            if denied.status != 404 or not any(needs(ref, each) for each in absent):
                raise
        return write

    def _leave_alone(self, ref: Ref, live: Json, edit: Edit, autoscaled: bool) -> bool:
        if self._overwrites:
            return False
        # An autoscaler never goes to zero by itself, and does nothing once it is there.
        if edit.path == ("spec", "replicas") and autoscaled and edit.before:
            return True
        address = ref.address(self._cluster.home)
        spellings = (edit.field, edit.field.removeprefix("spec.template.spec."))
        if any(ignores(self._settings.ignore, address, each) for each in spellings):
            return True
        controllers = (*fields.CONTROLLERS, *self._settings.controllers)
        owners = fields.owners(live, edit.path)
        theirs = bool(owners) and all(fields.is_among(it["manager"], controllers) for it in owners)
        if theirs and edit.path == ("spec", "replicas"):
            self.skipped.append(f"the replicas of {address}, set by an autoscaler that isn't seen")
        return theirs

    async def _differing(self, ref: Ref, live: Json, declared: Json) -> Write | None:
        autoscaled = dig(
            declared, "spec", "replicas"
        ) is not None and await self._around.autoscaled(ref)

        def with_only(hands: Collection[str]) -> Json:
            wanted = fields.wanted(live, declared, hands, replicas=self._overwrites)
            found = edits.between(live, wanted)
            return edits.undone(
                wanted, (it for it in found if self._leave_alone(ref, live, it, autoscaled))
            )

        wanted = with_only(self._hands)
        if not edits.between(live, wanted):
            return None
        try:
            write = await self.update(live, wanted)
        except Denied as denied:
            if denied.status != 422 or not _IMMUTABLE.search(denied.said) or ref.kind in CONTAINERS:
                raise
            # Without the server's defaults, what the manifest itself changes is the clearer diff.
            changed = edits.between(live, with_only(())) or edits.between(live, wanted)
            await self._check_afresh(ref, declared)
            write = Write(ref, Action.REPLACE, live, declared, changed, immutable=denied.fields)
        if write:
            editors = list(edited_by(live, write.edits))
            write.cause = Cause.OUTSIDE if editors else Cause.UNKNOWN
            write.notes += [f"edited by {', '.join(editors)}"] * bool(editors)
        return write

    async def update(self, live: Json, wanted: Json) -> Write | None:
        """What the server would make of it, less whatever its webhooks do to every write."""
        ref, cluster = Ref.of(live), self._cluster
        result = await cluster.write("PATCH", ref, patch_for(live, wanted), dry_run=True)
        if not (changed := edits.between(live, result)):
            return None
        untouched = await cluster.write("PATCH", ref, {}, dry_run=True)
        injected = [edit.path for edit in edits.between(live, untouched)]
        changed = [edit for edit in changed if edit.path not in injected]
        return Write(ref, Action.UPDATE, live, wanted, changed) if changed else None

    async def _check_afresh(self, ref: Ref, declared: Json) -> None:
        """Nothing is deleted for a manifest that the server would then refuse."""
        try:
            await self._cluster.write("POST", ref, declared, dry_run=True)
        except Denied as denied:
            # Its name, port and quota are taken only until the old one goes.
            if denied.status != 409 and not re.search(
                "already allocated|exceeded quota", denied.said
            ):
                raise


def needs(ref: Ref, other: Json) -> bool:
    """Whether the other object is the namespace or the definition that this one has to have."""
    if other["kind"] == "Namespace":
        return bool(dig(other, "metadata", "name") == ref.namespace)
    defines = (dig(other, "spec", "group"), dig(other, "spec", "names", "kind"))
    return other["kind"] == "CustomResourceDefinition" and defines == (ref.group, ref.kind)
