"""Watching a target's objects, and saying which of them are worth a scan."""

import asyncio
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NoReturn

from driftgate_adapters.backends._shared.env_command import fetch
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.kubernetes import authors, secrets, streams, watched
from driftgate_adapters.backends.kubernetes.cluster import Cluster, connect
from driftgate_adapters.backends.kubernetes.kubectl import Kubectl
from driftgate_adapters.backends.kubernetes.objects import Json, Ref
from driftgate_adapters.backends.kubernetes.routine import RoutineWrites, lifecycle
from driftgate_adapters.backends.kubernetes.settings import DeployedSettings
from driftgate_adapters.backends.kubernetes.streams import Follower
from driftgate_core.errors import BackendError
from driftgate_core.model.edit import Edit
from driftgate_core.model.memo import Memo
from driftgate_core.ports.tools import Notice, WatchListener

# How often what was seen is passed on, and the set of objects is read again.
_ROUND_SECONDS = 1.0
# Connecting anew takes up a changed kubeconfig, and renews credentials before they run out.
_CONNECTION_SECONDS = 1800


@dataclass(frozen=True)
class _Seen:
    notice: Notice
    # Empty unless it is known to be one write's doing.
    write_id: str = ""


class ClusterWatch:
    """Keeps the last version of each object across connections, so that no gap hides an edit."""

    def __init__(self, settings: DeployedSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions
        self.routine = RoutineWrites(settings, provisions.security)
        # None for an object that is known not to exist.
        self.versions: dict[Ref, Json | None] = {}
        self._seen: list[_Seen] = []
        self._pauses = streams.pauses()

    def more_followers(self, cluster: Cluster, env: Mapping[str, str]) -> list[Follower]:
        """Return what the kind follows besides the declared objects."""
        return []

    def is_deploying(self) -> bool:
        """Whether the target's own deployer is at work, so that a scan has to wait."""
        return False

    def note(self, address: str = "", edit: Edit | None = None, write_id: str = "") -> None:
        """Note a reason to scan. With no address it is about the whole target."""
        self._seen.append(_Seen(Notice(address, edit), write_id))

    async def run(self, listener: WatchListener) -> NoReturn:
        # Only a scan can say which objects there are.
        if not watched.objects(await self._provisions.memory.recall()):
            await listener.changed([Notice("")])
        while True:
            try:
                await self._connect(listener)
            except BackendError as error:
                await listener.problem(str(error))
                await asyncio.sleep(next(self._pauses))

    async def _connect(self, listener: WatchListener) -> None:
        kubectl = Kubectl(self._settings, await fetch(self._settings, self._provisions))
        until = asyncio.get_running_loop().time() + _CONNECTION_SECONDS
        async with connect(kubectl) as cluster:
            while asyncio.get_running_loop().time() < until:
                refs = watched.objects(await self._provisions.memory.recall())
                self.versions = {ref: item for ref, item in self.versions.items() if ref in refs}
                followers = self.more_followers(cluster, kubectl.env) + [
                    Follower(cluster, stream, _Objects(self, cluster, covered))
                    for stream, covered in streams.covering(refs).items()
                ]
                await self._follow(followers, refs, listener, until)

    async def _follow(
        self, followers: list[Follower], refs: frozenset[Ref], listener: WatchListener, until: float
    ) -> None:
        """Follow the streams until the set of objects changes or the time is up."""
        tasks = [asyncio.create_task(follower.run()) for follower in followers]
        try:
            while asyncio.get_running_loop().time() < until:
                await asyncio.sleep(_ROUND_SECONDS)
                # Taken first: a run records that it is applying before it makes any write.
                ready = len(self._seen)
                memos = await self._provisions.memory.recall()
                await self._pass_on(ready, memos, listener)
                for task in filter(asyncio.Task.done, tasks):
                    task.result()
                if watched.objects(memos) != refs:
                    return
                if refs and all(follower.is_answered for follower in followers):
                    self._pauses = streams.pauses()
                    await listener.problem(" ".join(_refusals(followers)) or None)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _pass_on(self, ready: int, memos: Mapping[str, Memo], to: WatchListener) -> None:
        if watched.is_applying(memos) or self.is_deploying():
            return
        own = watched.own_writes(memos)
        notices = (each.notice for each in self._seen[:ready] if each.write_id not in own)
        if distinct := list(dict.fromkeys(notices)):
            await to.changed(distinct)
        del self._seen[:ready]


def _refusals(followers: Collection[Follower]) -> Iterator[str]:
    refused = {each.stream: each.refusal for each in followers if each.refusal}
    if forbidden := [stream for stream, denied in refused.items() if denied.status == 403]:
        yield streams.forbidden_text(forbidden)
    for stream, denied in refused.items():
        if stream not in forbidden:
            yield f"The server refused a watch of {stream}: {denied}"


@dataclass(frozen=True)
class _Objects:
    """Receives one stream, and compares the target's objects in it with their last versions."""

    watch: ClusterWatch
    cluster: Cluster
    refs: set[Ref]

    def listed(self, items: list[Json]) -> None:
        present = {Ref.of(item): item for item in items}
        for ref in self.refs:
            if ref in self.watch.versions:
                self._compare(ref, present.get(ref), is_next_write=False)
            else:
                # Nothing followed it since the last scan.
                self.watch.versions[ref] = present.get(ref)
                self.watch.note()

    def written(self, item: Json, *, deleted: bool) -> None:
        if (ref := Ref.of(item)) in self.refs:
            self._compare(ref, None if deleted else item, is_next_write=True)

    def _compare(self, ref: Ref, new: Json | None, *, is_next_write: bool) -> None:
        watch, redactor = self.watch, self.cluster.redactor
        old, watch.versions[ref] = watch.versions[ref], new
        address = ref.address(self.cluster.default_namespace)
        write_id = watched.write_id(old, new) if is_next_write else ""
        if lifecycle(old) != lifecycle(new):
            watch.note(address, write_id=write_id)
        elif old and new and (changed := watch.routine.worth_a_scan(address, old, new)):
            # A scan finds the owner of a field that is there. Only this sees who removed one.
            removes = any(edit.before is None for edit in changed)
            writer = authors.writer_between(old, new) if is_next_write and removes else None
            if writer:
                secrets.learn_from(redactor, old)
                secrets.learn_from(redactor, new)
            watch.note(
                address, authors.as_edit(new, writer, redactor) if writer else None, write_id
            )
