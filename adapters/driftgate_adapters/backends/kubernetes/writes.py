"""One change to one object, and making it only if the object is still as it was seen."""

import asyncio
from dataclasses import dataclass, field
from datetime import timedelta

from driftgate_adapters.backends._shared.polling import until
from driftgate_adapters.backends.kubernetes import edits, fields, filled
from driftgate_adapters.backends.kubernetes.cluster import MANAGER, Cluster, Denied
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.objects import Json, Ref, content, dig
from driftgate_core.errors import BackendError
from driftgate_core.model.plan import Action, Cause

EVICT = "evict"
_TRIES = 5
_MOVED = "It was changed after it was checked, so it has been left alone."


@dataclass
class Write:
    ref: Ref
    action: Action
    live: Json | None
    # None for a delete.
    wanted: Json | None
    edits: list[Edit] = field(default_factory=list)
    cause: Cause = Cause.ORDERED
    notes: list[str] = field(default_factory=list)
    verb: str = ""
    # Whether the server refused it as an update, and the fields that it named.
    refused_in_place: bool = False
    immutable: list[str] = field(default_factory=list)
    # It sets replicas that nothing declares. As the deployer's, its next apply would drop them.
    keeps_replicas: bool = False

    @property
    def uid(self) -> str | None:
        return dig(self.live, "metadata", "uid") or None

    def not_in_effect(self, now: Json) -> list[Edit]:
        """Its edits that the object doesn't show. A value that the server picks need only move."""
        moved = [edit.path for edit in edits.between(self.live or {}, now)]

        def is_shown(edit: Edit) -> bool:
            if edit.after is None or isinstance(edits.value_at(self.wanted, edit.path), str | int):
                return bool(edits.value_at(now, edit.path) == edit.after)
            return edit.path in moved

        own = (edit for edit in self.edits if not filled.is_left_open(self.wanted or now, edit))
        return [edit for edit in own if not is_shown(edit)]


def patch_for(live: Json, wanted: Json) -> Json:
    patch = edits.merge_patch(content(live), content(wanted))
    for key in ("labels", "annotations"):
        # Removing the last of them mustn't take the server's own notes along.
        if key in patch.get("metadata", {}) and patch["metadata"][key] is None:
            patch["metadata"][key] = dict.fromkeys(content(live)["metadata"][key])
    return patch


async def still_there(cluster: Cluster, write: Write) -> str | None:
    now = await cluster.get(write.ref)
    return "It hasn't gone yet." if now and dig(now, "metadata", "uid") == write.uid else None


class Writer:
    def __init__(self, cluster: Cluster, patience: timedelta) -> None:
        self._cluster, self._patience = cluster, patience

    async def make(self, write: Write, deployer: str | None) -> Json | None:
        """Returns the object as it was left."""
        if write.action.destroys:
            await self._delete(write)
        if write.wanted is None:
            return None
        if write.action is Action.UPDATE:
            made = await self._patch(write, write.wanted)
        else:
            made = await self._create(write, write.wanted)
        if deployer:
            await self._hand_back(made, deployer, write.keeps_replicas)
        return made

    async def _unchanged(self, write: Write) -> Json:
        """The object again. Its version also moves with its status, which is no reason to stop."""
        now = await self._cluster.get(write.ref)
        if (
            not now
            or dig(now, "metadata", "uid") != write.uid
            or edits.between(write.live or {}, now)
        ):
            raise BackendError(_MOVED)
        return now

    async def _patch(self, write: Write, wanted: Json) -> Json:
        live = write.live or {}
        patch = patch_for(live, wanted)
        for _ in range(_TRIES):
            # With these in it, the server refuses the patch if anything came between.
            exactly = {key: live["metadata"][key] for key in ("uid", "resourceVersion")}
            body = {**patch, "metadata": {**patch.get("metadata", {}), **exactly}}
            try:
                return await self._cluster.write("PATCH", write.ref, body)
            except Denied as denied:
                live = await self._unchanged(write)
                if denied.status != 409:
                    raise
        raise BackendError("It kept changing, so it has been left alone. Scan again.")

    async def _create(self, write: Write, wanted: Json) -> Json:
        async def served() -> str | None:
            if await self._cluster.resource(write.ref.api_version, write.ref.kind):
                return None
            self._cluster.forget_kinds()
            return f"The cluster doesn't serve {write.ref.kind} yet."

        await until(served, self._patience)
        try:
            return await self._cluster.write("POST", write.ref, wanted)
        except Denied as denied:
            raise BackendError(_MOVED) if denied.status == 409 else denied from None

    async def _delete(self, write: Write) -> None:
        cluster, path = self._cluster, await self._cluster.path(write.ref)
        options: Json = {"preconditions": {"uid": write.uid}, "propagationPolicy": "Background"}

        async def attempt() -> str | None:
            try:
                if write.verb == EVICT:
                    eviction = {
                        "apiVersion": "policy/v1",
                        "kind": "Eviction",
                        "deleteOptions": options,
                    }
                    await cluster.call(
                        "POST",
                        f"{path}/eviction",
                        {**eviction, "metadata": {"name": write.ref.name}},
                    )
                    return None
                if write.ref.kind != "Pod":
                    version = (await self._unchanged(write))["metadata"]["resourceVersion"]
                    options["preconditions"]["resourceVersion"] = version
                await cluster.call("DELETE", path, options)
            except Denied as denied:
                if denied.status == 429 or (denied.status == 409 and write.ref.kind != "Pod"):
                    return str(denied)
                # A pod that has gone, or made way for another of its name, needs nothing more.
                if denied.status not in (404, 409):
                    raise
            return None

        await until(attempt, self._patience)
        if write.wanted:
            await until(lambda: still_there(cluster, write), self._patience)

    async def _hand_back(self, made: Json, deployer: str, keeps_replicas: bool) -> None:
        """Fields that stayed ours would make the deployer's next server-side apply conflict."""
        ref, item = Ref.of(made), made
        for attempt in range(_TRIES):
            listed = item["metadata"].get("managedFields") or []
            mine = [it for it in listed if it["manager"] == MANAGER and "subresource" not in it]
            theirs = [
                it for it in listed if (it["manager"], it["operation"]) == (deployer, "Apply")
            ]
            if not mine:
                return
            owned = fields.union(each["fieldsV1"] for each in (*mine, *theirs))
            joined = {**mine[0], "manager": deployer, "operation": "Apply", "fieldsV1": owned}
            others = [it for it in listed if it not in (*mine, *theirs)]
            if keeps_replicas and owned.get("f:spec", {}).pop("f:replicas", None) is not None:
                others.append({**mine[0], "fieldsV1": {"f:spec": {"f:replicas": {}}}})
            metadata = {
                "managedFields": [joined, *others],
                "resourceVersion": item["metadata"]["resourceVersion"],
            }
            try:
                await self._cluster.write("PATCH", ref, {"metadata": metadata})
                return
            except Denied as denied:
                if denied.status != 409:
                    raise
            await asyncio.sleep(0.05 * attempt)
            item = await self._cluster.get(ref) or item
        raise BackendError(f"It was changed, but its fields couldn't be handed back to {deployer}.")
