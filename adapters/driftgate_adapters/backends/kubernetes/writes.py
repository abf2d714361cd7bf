"""One change to one object, applied only if the object is still as it was planned."""

import asyncio
from dataclasses import dataclass, field
from datetime import timedelta

from driftgate_adapters.backends._shared.polling import until
from driftgate_adapters.backends.kubernetes import controller_fields, edits, fields
from driftgate_adapters.backends.kubernetes.cluster import MANAGER, Cluster, Denied
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.objects import Json, Ref, content, dig
from driftgate_core.errors import BackendError
from driftgate_core.model.plan import Action, Cause

EVICT = "evict"
_TRIES = 5
_CHANGED_SINCE_PLAN = "It was changed after it was checked, so it has been left alone."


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
    # For a delete: the object's old manifest would bring all of it back.
    is_recreatable: bool = False
    # Only the target's memory makes it drift, so a person may dismiss it.
    remembered: bool = False

    @property
    def uid(self) -> str | None:
        return dig(self.live, "metadata", "uid") or None

    def not_in_effect(self, now: Json) -> list[Edit]:
        """Return the edits that the object doesn't show.

        A value that the server picks only has to have changed.
        """
        moved = [edit.path for edit in edits.between(self.live or {}, now)]

        def is_shown(edit: Edit) -> bool:
            if edit.after is None or isinstance(edits.value_at(self.wanted, edit.path), str | int):
                return bool(edits.value_at(now, edit.path) == edit.after)
            return edit.path in moved

        own = (
            edit
            for edit in self.edits
            if not controller_fields.is_placeholder(self.wanted or now, edit)
        )
        return [edit for edit in own if not is_shown(edit)]


def patch_for(live: Json, wanted: Json) -> Json:
    patch = edits.merge_patch(content(live), content(wanted))
    for key in ("labels", "annotations"):
        # Removing the last of them mustn't take the server's own annotations along.
        if key in patch.get("metadata", {}) and patch["metadata"][key] is None:
            patch["metadata"][key] = dict.fromkeys(content(live)["metadata"][key])
    return patch


async def still_there(cluster: Cluster, write: Write) -> str | None:
    now = await cluster.get(write.ref)
    return "It hasn't gone yet." if now and dig(now, "metadata", "uid") == write.uid else None


class Writer:
    def __init__(self, cluster: Cluster, timeout: timedelta) -> None:
        self._cluster, self._timeout = cluster, timeout

    async def send(self, write: Write, deployer: str | None) -> Json | None:
        """Apply the write. Return the resulting object, or None after a delete."""
        if write.action.destroys:
            await self._delete(write)
        if write.wanted is None:
            return None
        if write.action is Action.UPDATE:
            result = await self._patch(write, write.wanted)
        else:
            result = await self._create(write, write.wanted)
        if deployer:
            await self._return_ownership(result, deployer, write.keeps_replicas)
        return result

    async def _unchanged(self, write: Write) -> Json:
        """Fetch the object again, and fail if it has changed.

        Its version also changes with its status, which is no reason to stop.
        """
        now = await self._cluster.get(write.ref)
        if (
            not now
            or dig(now, "metadata", "uid") != write.uid
            or edits.between(write.live or {}, now)
        ):
            raise BackendError(_CHANGED_SINCE_PLAN)
        return now

    async def _patch(self, write: Write, wanted: Json) -> Json:
        live = write.live or {}
        patch = patch_for(live, wanted)
        for _ in range(_TRIES):
            # With these in it, the server refuses the patch if anything came between.
            preconditions = {key: live["metadata"][key] for key in ("uid", "resourceVersion")}
            body = {**patch, "metadata": {**patch.get("metadata", {}), **preconditions}}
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

        await until(served, self._timeout)
        try:
            return await self._cluster.write("POST", write.ref, wanted)
        except Denied as denied:
            raise BackendError(_CHANGED_SINCE_PLAN) if denied.status == 409 else denied from None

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

        await until(attempt, self._timeout)
        if write.wanted:
            await until(lambda: still_there(cluster, write), self._timeout)

    async def _return_ownership(self, result: Json, deployer: str, keeps_replicas: bool) -> None:
        """Transfer the fields that driftgate wrote to the deployer's field manager.

        Otherwise the deployer's next server-side apply would conflict.
        """
        ref, item = Ref.of(result), result
        for attempt in range(_TRIES):
            listed = item["metadata"].get("managedFields") or []
            mine = [
                entry
                for entry in listed
                if entry["manager"] == MANAGER and "subresource" not in entry
            ]
            theirs = [
                entry
                for entry in listed
                if (entry["manager"], entry["operation"]) == (deployer, "Apply")
            ]
            if not mine:
                return
            owned = fields.union(each["fieldsV1"] for each in (*mine, *theirs))
            joined = {**mine[0], "manager": deployer, "operation": "Apply", "fieldsV1": owned}
            others = [entry for entry in listed if entry not in (*mine, *theirs)]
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
        raise BackendError(
            f"It was changed, but {deployer} couldn't be made the owner of its fields again."
        )
