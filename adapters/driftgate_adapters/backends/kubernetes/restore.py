"""Saving the values that a run overwrote, and restoring them."""

import json

from driftgate_adapters.backends.kubernetes import edits, secrets
from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.compare import Comparer, edited_by
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.objects import PARENT_KINDS, Json, Ref, content, dig
from driftgate_adapters.backends.kubernetes.orphans.removal import Removal
from driftgate_adapters.backends.kubernetes.plans import Draft
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_adapters.stored_keys import from_stored, to_stored
from driftgate_core.digest import Digester
from driftgate_core.errors import BackendError
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Action
from driftgate_core.redaction import Redactor
from driftgate_core.text import some

ACTION = "restore"


def _storable_edits(write: Write, redactor: Redactor) -> list[Edit]:
    return [edit for edit in write.edits if secrets.can_be_stored(write.ref.kind, edit, redactor)]


def can_undo(write: Write, redactor: Redactor) -> bool:
    if isinstance(write, Removal):
        return write.copy is not None
    if write.action is Action.CREATE:
        return write.ref.kind not in PARENT_KINDS
    return write.action is Action.UPDATE and bool(_storable_edits(write, redactor))


class RestorePoint:
    """The values that a run overwrote, saved for `revert`.

    Its JSON is stored in receipts, so later releases must go on reading it.
    """

    def __init__(self, identity: str, redactor: Redactor, digest: Digester) -> None:
        self._redactor, self._digest = redactor, digest.for_any_target()
        self._cluster = self._digest(identity)
        self._objects: list[Json] = []
        # The orphans that it deleted, in the order to create them again.
        self._removed: list[Json] = []
        # The addresses of the writes that can't be undone.
        self._final: list[str] = []

    def add(self, write: Write, address: str, result: Json | None) -> None:
        if isinstance(write, Removal) and write.copy:
            self._removed.insert(0, write.copy)
        elif result and can_undo(write, self._redactor):
            ref, created = write.ref, write.action is Action.CREATE
            kept = [] if created else _storable_edits(write, self._redactor)
            self._objects.append(
                {
                    "ref": [ref.api_version, ref.kind, ref.namespace, ref.name],
                    "uid": result["metadata"]["uid"],
                    "left_as": self._digest(content(result)),
                    "created": created,
                    "edits": [to_stored(edit) | {"after": None} for edit in kept],
                    "partly": not created and len(kept) < len(write.edits),
                }
            )
        else:
            self._final.append(self._redactor.text(address))

    def order(self) -> Order | None:
        saved = {"cluster": self._cluster, "objects": self._objects, "any_target": True}
        if self._removed:
            saved["removed"] = self._removed
        if self._final:
            saved["final"] = self._final
        return Order(ACTION, saved=json.dumps(saved)) if self._objects or self._removed else None


async def _recreations(cluster: Cluster, removed: list[Json]) -> tuple[list[Write], list[str]]:
    """Return the writes that create deleted orphans again, and the addresses that are taken."""
    writes, taken = [], []
    for item in removed:
        ref = Ref.of(item)
        if await cluster.get(ref):
            taken.append(cluster.address(ref))
            continue
        await cluster.write("POST", ref, item, dry_run=True)
        added = edits.between({}, item)
        writes.append(Write(ref, Action.CREATE, None, item, added, notes=["the run deleted it"]))
    return writes, taken


async def draft(order: Order, cluster: Cluster, comparer: Comparer, digest: Digester) -> Draft:
    saved = json.loads(order.saved)
    # Without it, the receipt's hashes were made with the target's name.
    if saved.get("any_target"):
        digest = digest.for_any_target()
    if saved["cluster"] != digest(await cluster.identity()):
        raise BackendError("That run was on another cluster, or under another digest key.")
    writes, taken = await _recreations(cluster, saved.get("removed", []))
    changed, gone, partly = [], [], []
    # Settings go back before the pods that read them, and nothing is deleted while it is in use.
    for kept in sorted(saved["objects"], key=lambda entry: entry["created"]):
        api_version, kind, namespace, name = kept["ref"]
        ref = Ref(api_version=api_version, kind=kind, namespace=namespace, name=name)
        live, address = await cluster.get(ref), ref.address(cluster.default_namespace)
        if live is None or dig(live, "metadata", "uid") != kept["uid"]:
            if live is not None or not kept["created"]:
                gone.append(address)
            continue
        secrets.learn_from(cluster.redactor, live)
        write: Write | None = Write(ref, Action.DELETE, live, None, notes=["the run created it"])
        if not kept["created"]:
            saved_edits = (
                from_stored(Edit, stored | {"path": tuple(stored["path"])})
                for stored in kept["edits"]
            )
            write = await comparer.update(live, edits.undone(live, saved_edits))
        if write:
            writes.append(write)
            if kept["partly"]:
                partly.append(address)
            if digest(content(live)) != kept["left_as"]:
                changed.append(address)
                editors = ", ".join(
                    editor
                    for editor in edited_by(live, write.edits)
                    if not editor.startswith("driftgate")
                )
                write.notes.append("changed since" + (f", by {editors}" if editors else ""))
    if gone and not writes:
        raise BackendError(f"{some(gone)} has been deleted since, so there is nothing to put back.")
    cautions = {
        "has changed since. Only the fields that the run changed are put back.": changed,
        "has been deleted since, and is left out.": gone,
        "is there again, and is left as it is.": taken,
        "can't be put back as it was, and is left out.": saved.get("final", []),
        "keeps its present secret values, since the old ones weren't kept.": partly,
    }
    caution = " ".join(f"{some(names, 3)} {text}" for text, names in cautions.items() if names)
    return Draft(writes, caution=caution, restorable=True)
