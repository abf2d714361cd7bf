"""Reading one application's state and differences from Argo CD."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from driftgate_adapters import nesting
from driftgate_adapters.backends.argocd import annotations
from driftgate_adapters.backends.argocd.api import Argo
from driftgate_adapters.backends.argocd.options import SyncOptions
from driftgate_adapters.backends.kubernetes import authors, controller_fields, edits, secrets
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.objects import Json, Ref, dig
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_core.errors import BackendError
from driftgate_core.model import edit as recorded
from driftgate_core.model.plan import Action, Cause
from driftgate_core.model.symptom import Symptom
from driftgate_core.text import some

_RECREATED = "because of Replace=true and Force=true"
# The field managers of Argo CD's own syncs.
_OWN_MANAGERS = ("argocd-controller", "argocd-application-controller")


@dataclass
class Application:
    name: str
    resource_json: Json
    writes: list[Write] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    # Argo CD masks a Secret's values, so its version has to stand for them.
    secret_versions: list[object] = field(default_factory=list)
    found_symptoms: list[Symptom] = field(default_factory=list)
    # Resources that a controller's value, or an order that means nothing, keeps OutOfSync.
    never_in_sync: set[Ref] = field(default_factory=set)
    # With Replace=true, a sync drops what git doesn't set, which Argo CD's diff leaves out.
    replaced_whole: list[Ref] = field(default_factory=list)
    # Deletions that nobody needs, because of IgnoreExtraneous. A sync that prunes makes them too.
    extraneous: list[Write] = field(default_factory=list)
    # The addresses whose pruning a person must confirm in Argo CD.
    to_confirm: list[str] = field(default_factory=list)
    # By address: the other clients that own the fields that differ.
    changed_by: dict[str, tuple[recorded.Edit, ...]] = field(default_factory=dict)

    def status(self, *keys: str) -> str:
        return str(dig(self.resource_json, "status", *keys) or "")

    @property
    def revisions(self) -> list[str]:
        """The revision of each of the application's sources."""
        return list(
            dig(self.resource_json, "status", "sync", "revisions")
            or [self.status("sync", "revision")]
        )

    @property
    def resources(self) -> list[Json]:
        return [
            resource
            for resource in dig(self.resource_json, "status", "resources") or ()
            if not resource.get("hook")
        ]

    @property
    def not_synced(self) -> list[Json]:
        return [resource for resource in self.resources if resource.get("status") != "Synced"]

    def is_in_sync(self, resource: Json) -> bool:
        ref = ref_of(resource)
        tolerated = ref in self.never_in_sync and all(write.ref != ref for write in self.writes)
        return tolerated or resource.get("status") == "Synced"

    @property
    def is_compared(self) -> bool:
        return self.status("sync", "status") in ("Synced", "OutOfSync") and bool(self.resources)

    @property
    def destination(self) -> str:
        where = dig(self.resource_json, "spec", "destination") or {}
        return f"namespace {where.get('namespace')} of {where.get('server') or where.get('name')}"

    @property
    def has_several_sources(self) -> bool:
        spec = self.resource_json["spec"]
        return bool(spec.get("sources")) and not spec.get("sourceHydrator")

    @property
    def _followed_revisions(self) -> list[object]:
        spec = self.resource_json["spec"]
        if hydrator := spec.get("sourceHydrator"):
            return [hydrator["syncSource"]["targetBranch"]]
        return [source.get("targetRevision") for source in spec.get("sources") or [spec["source"]]]

    @property
    def why_not_synced_here(self) -> str:
        """Why only Argo CD can sync the application. Empty if driftgate can."""
        automated = dig(self.resource_json, "spec", "syncPolicy", "automated")
        is_automated = automated is not None and automated.get("enabled") is not False
        # Argo CD holds up the whole sync for this, even one that doesn't prune.
        if self.to_confirm:
            return (
                f"Every sync waits until the pruning of {some(self.to_confirm, 3)} is confirmed "
                "(Prune=confirm). Sync it in Argo CD, and confirm there."
            )
        if self._followed_revisions != self.revisions and is_automated:
            return "It syncs by itself, so Argo CD won't pin a sync to a reviewed revision."
        return ""

    @property
    def namespace(self) -> str:
        return str(dig(self.resource_json, "spec", "destination", "namespace") or "")

    def address(self, ref: Ref) -> str:
        return f"{self.name}: {ref.address(self.namespace)}"

    def health_problems(self, argo: Argo) -> Iterator[str]:
        for resource in self.resources:
            if (health := dig(resource, "health", "status")) not in (None, "Healthy"):
                message = dig(resource, "health", "message")
                yield argo.quote(
                    f"{resource['kind'].lower()}/{resource['name']} is {health}"
                    + (f": {message}" if message else "")
                )

    def symptoms(self, argo: Argo) -> Iterator[Symptom]:
        found = {}
        if self.status("health", "status") == "Degraded":
            found["degraded"] = list(self.health_problems(argo)) or ["Argo CD gives no detail."]
        if self.writes and self.why_not_synced_here:
            found["out of sync"] = [
                self.why_not_synced_here,
                *(
                    f"{self.address(write.ref)} would {write.verb or write.action}"
                    for write in self.writes[:8]
                ),
            ]
        if found:
            yield Symptom(
                self.name,
                ", ".join(found),
                tuple(line for lines in found.values() for line in lines),
            )


def ref_of(resource: Json) -> Ref:
    group = resource.get("group")
    return Ref(
        f"{group}/" if group else "",
        resource["kind"],
        resource.get("namespace", ""),
        resource["name"],
    )


def is_skipped(resource: Json) -> bool:
    """Whether Argo CD neither compares nor syncs it.

    It has `hook: Skip`, or a controller made it and copied the tracking annotation.
    """
    return not resource.get("status")


def _states(difference: Json, *keys: str) -> list[Json | None]:
    return [
        nesting.load_json(difference.get(key) or "null", "An object from Argo CD") for key in keys
    ]


def _options(app: Application, difference: Json) -> SyncOptions:
    return SyncOptions(app.resource_json, *_states(difference, "targetState", "liveState"))


def _write(resource: Json, difference: Json, options: SyncOptions, argo: Argo) -> Write | None:
    live, wanted, target = _states(
        difference, "normalizedLiveState", "predictedLiveState", "targetState"
    )
    for item in (live, target):
        # Argo CD has masked a Secret's values, so there is nothing to learn from them.
        secrets.learn_from(argo.redactor, None if resource["kind"] == "Secret" else item)
    ref = ref_of(resource)
    if resource.get("requiresPruning"):
        if "Prune=false" in options:
            return None
        return Write(
            ref, Action.DELETE, live, None, cause=Cause.UNKNOWN, notes=["pruned: no longer in git"]
        )
    changed = edits.between(live or {}, wanted or target or {})
    write = Write(
        ref, Action.UPDATE if live else Action.CREATE, live, wanted, changed, Cause.UNKNOWN
    )
    if live and "Force=true" in options:
        write.action = Action.REPLACE
        certain = options.recreate(ref.kind)
        write.notes.append(_RECREATED if certain else "Force=true: if the update is refused")
    if not changed:
        write.notes.append("Argo CD shows no difference that can be read")
    return write


def _add_rewrites(app: Application, differences: Mapping[Ref, Json]) -> None:
    """Record the objects that a sync replaces or recreates because of its options.

    A sync also writes the objects that are in sync, and its options apply to them.
    """
    planned = {write.ref for write in app.writes}
    skips_synced = "ApplyOutOfSyncOnly=true" in SyncOptions(app.resource_json)
    for resource in app.resources:
        ref = ref_of(resource)
        untouched = is_skipped(resource) or (skips_synced and resource.get("status") == "Synced")
        if untouched or resource.get("requiresPruning"):
            continue
        difference = differences.get(ref, {})
        options, (live,) = _options(app, difference), _states(difference, "normalizedLiveState")
        if not live:
            continue
        if not options.recreate(ref.kind):
            if "Replace=true" in options:
                app.replaced_whole.append(ref)
        elif ref not in planned:
            notes = [f"{_RECREATED}, at every sync"]
            app.writes.append(
                Write(ref, Action.REPLACE, live, live, [], Cause.KNOCK_ON, notes=notes)
            )


def _injected_edits(write: Write) -> list[Edit]:
    if write.action is not Action.UPDATE or not write.wanted:
        return []
    return [edit for edit in write.edits if controller_fields.is_placeholder(write.wanted, edit)]


def _hook_name(metadata: Json) -> object:
    return metadata.get("name") or metadata.get("generateName")


async def read(argo: Argo, name: str) -> Application:
    app = Application(name, await argo.application(name, refresh=True))
    if app.resource_json.get("operation") or app.status("operationState", "phase") in (
        "Running",
        "Terminating",
    ):
        raise BackendError("Argo CD is syncing it now. Scan again when that has ended.")
    if not app.is_compared:
        message = "; ".join(
            str(condition.get("message"))
            for condition in dig(app.resource_json, "status", "conditions") or ()
        )
        raise BackendError(f"Argo CD has compared nothing. {argo.quote(message)}".strip())
    # Reading every resource's name here makes one without a name this application's own failure.
    for resource in app.resources:
        ref_of(resource)
    if app.status("sync", "status") == "OutOfSync":
        await _read_differences(argo, app)
    app.found_symptoms = list(app.symptoms(argo))
    return app


async def _read_differences(argo: Argo, app: Application) -> None:
    name = app.name
    differences = {ref_of(each): each for each in await argo.differences(name)}
    resets: list[str] = []
    for resource in app.resources:
        difference = differences.get(ref_of(resource))
        if resource.get("status") != "OutOfSync":
            continue
        if difference is None:
            raise BackendError("Argo CD's status and its diff disagree. Scan again.")
        options = _options(app, difference)
        if resource.get("requiresPruning") and options.confirms_pruning:
            app.to_confirm.append(ref_of(resource).address(app.namespace))
        if (write := _write(resource, difference, options, argo)) is None:
            continue
        if write.action is Action.DELETE and annotations.may_be_extraneous(write.live):
            app.extraneous.append(replace(write, cause=Cause.KNOCK_ON))
            continue
        injected = _injected_edits(write)
        resets += (f"{app.address(write.ref)} {edit.field}" for edit in injected)
        if injected or (write.live and write.wanted and edits.cosmetic(write.live, write.wanted)):
            app.never_in_sync.add(write.ref)
            if write.action is Action.UPDATE and write.edits == injected:
                continue
        app.writes.append(write)
        # The normalized state may have lost its `managedFields`.
        as_stored = replace(write, live=_states(difference, "liveState")[0])
        app.changed_by |= authors.behind(
            {app.address(write.ref): as_stored}, _OWN_MANAGERS, argo.redactor
        )
        if resource["kind"] == "Secret":
            app.secret_versions.append(difference.get("resourceVersion"))
    if not app.writes:
        if app.never_in_sync or any(resource.get("requiresPruning") for resource in app.resources):
            return
        raise BackendError("It is OutOfSync, but a sync wouldn't fix that. Check it in Argo CD.")
    _add_rewrites(app, differences)
    app.unchecked = [
        argo.quote(f"{name}'s hook {manifest['kind'].lower()}/{_hook_name(manifest['metadata'])}")
        for manifest in await argo.manifests(name)
        if annotations.runs_in_a_sync(manifest)
    ]
    app.unchecked += (
        argo.quote(f"the reset of {reset}, which a controller filled in") for reset in resets
    )
    app.unchecked += (
        argo.quote(f"the loss of the fields of {app.address(ref)} that git doesn't set")
        for ref in app.replaced_whole
    )
    respected = "RespectIgnoreDifferences=true" in SyncOptions(app.resource_json)
    if app.resource_json["spec"].get("ignoreDifferences") and not respected:
        app.unchecked.append(f"the reset of the fields in {name}'s ignoreDifferences")
