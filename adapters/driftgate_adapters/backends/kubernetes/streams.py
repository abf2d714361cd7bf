"""Following one collection of objects: list it, watch from there, and list again after a gap."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Protocol

from driftgate_adapters.backends.kubernetes.cluster import Cluster, Denied
from driftgate_adapters.backends.kubernetes.objects import Json, Ref

_LONGEST_PAUSE = 30.0
# Keeps a server or proxy that ends every watch at once from being asked in a tight loop.
_BETWEEN_WATCHES = 0.5
_VERBS = ("list", "watch")


@dataclass(frozen=True)
class Stream:
    """The objects of one kind in one namespace, or those of them with a name or with labels."""

    api_version: str
    kind: str
    namespace: str
    name: str = ""
    labels: str = ""

    @property
    def collection(self) -> Ref:
        return Ref(self.api_version, self.kind, self.namespace, "")

    @property
    def selectors(self) -> dict[str, str]:
        name = self.name.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
        given = {"fieldSelector": name and f"metadata.name={name}", "labelSelector": self.labels}
        return {key: value for key, value in given.items() if value}

    def __str__(self) -> str:
        what = f"the {self.kind} {self.name}" if self.name else f"{self.kind} objects"
        return f"{what} in {self.namespace}" if self.namespace else what


def covering(refs: Iterable[Ref]) -> dict[Stream, set[Ref]]:
    """Return the streams that these objects need, each with its objects.

    A Secret is asked for by name, so that other Secrets are never sent and need no permission.
    """
    streams = defaultdict[Stream, set[Ref]](set)
    for ref in refs:
        name = ref.name if ref.kind == "Secret" else ""
        streams[Stream(ref.api_version, ref.kind, ref.namespace, name)].add(ref)
    return dict(streams)


def forbidden_text(streams: Iterable[Stream]) -> str:
    names = ", ".join(sorted(set(map(str, streams))))
    return f"The account may not list and watch {names}. Give it both verbs."


async def is_allowed(cluster: Cluster, stream: Stream) -> bool:
    """Ask the server whether the account may follow the stream, if it has that kind."""
    resource = await cluster.resource(stream.api_version, stream.kind)
    for verb in _VERBS if resource else ():
        asked = {
            "verb": verb,
            "group": stream.collection.group,
            "resource": resource and resource["name"],
            "namespace": stream.namespace,
            "name": stream.name,
        }
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        answer = await cluster.call("POST", path, {"spec": {"resourceAttributes": asked}})
        if not answer["status"]["allowed"]:
            return False
    return True


def pauses() -> Iterator[float]:
    """Yield the seconds to wait after each failure in a row."""
    pause = 0.5
    while True:
        yield pause
        pause = min(pause * 1.5, _LONGEST_PAUSE)


class Receiver(Protocol):
    def listed(self, items: list[Json]) -> None:
        """Take all that the stream has now. Any number of writes may have been missed."""

    def written(self, item: Json, *, deleted: bool) -> None:
        """Take the result of the very next write."""


class Follower:
    """Follows one stream. A refusal is tried again here, and a lost connection is raised."""

    def __init__(self, cluster: Cluster, stream: Stream, receiver: Receiver) -> None:
        self._cluster, self.stream, self._receiver = cluster, stream, receiver
        # Whether the server has either begun a watch or refused one.
        self.is_answered = False
        self.refusal: Denied | None = None
        self._pauses = pauses()

    async def run(self) -> None:
        while True:
            try:
                await self._list_and_watch()
            except Denied as denied:
                self._cluster.forget_kinds()
                if denied.status == 404:
                    # Its objects went with their CRD, or wait for it.
                    self._receiver.listed([])
                    self.is_answered, self.refusal = True, None
                elif denied.status != 410:
                    self.is_answered, self.refusal = True, denied
            await asyncio.sleep(next(self._pauses))

    def _on_open(self) -> None:
        self.is_answered, self.refusal = True, None

    async def _list_and_watch(self) -> None:
        cluster, stream = self._cluster, self.stream
        items, version = await cluster.list_with_version(stream.collection, **stream.selectors)
        self._receiver.listed(items)
        del items
        while True:
            watch = cluster.watch(stream.collection, version, self._on_open, **stream.selectors)
            async with aclosing(watch) as events:
                async for kind, item in events:
                    version, self._pauses = item["metadata"]["resourceVersion"], pauses()
                    if kind != "BOOKMARK":
                        self._receiver.written(item, deleted=kind == "DELETED")
            self._pauses = pauses()
            await asyncio.sleep(_BETWEEN_WATCHES)
