"""Watching a release: its objects, and Helm's own records of its revisions."""

import time
from collections.abc import Mapping

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.helm.settings import HelmSettings
from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.objects import Json, dig
from driftgate_adapters.backends.kubernetes.streams import Follower, Stream
from driftgate_adapters.backends.kubernetes.watch import ClusterWatch

# By HELM_DRIVER. The other drivers keep nothing in the cluster.
_RECORD_KINDS = {
    **dict.fromkeys(("", "secret", "secrets"), "Secret"),
    **dict.fromkeys(("configmap", "configmaps"), "ConfigMap"),
}


def record_streams(release: str, namespace: str, env: Mapping[str, str]) -> list[Stream]:
    kind = _RECORD_KINDS.get(env.get("HELM_DRIVER", ""))
    return [Stream("v1", kind, namespace, labels=f"owner=helm,name={release}")] if kind else []


def _revision(record: Json) -> tuple[int, str]:
    labels = dig(record, "metadata", "labels")
    number = labels.get("version", "")
    return int(number) if number.isdecimal() else 0, labels.get("status", "")


class ReleaseWatch(ClusterWatch):
    """Asks for no scan while Helm is changing the release, and for one when it has ended."""

    def __init__(self, settings: HelmSettings, provisions: Provisions) -> None:
        super().__init__(settings, provisions)
        self._release, self._stuck_after = settings.release, settings.stuck_after
        # By revision. None until they have been listed.
        self._statuses: dict[int, str] | None = None
        # When the latest revision was first seen with its status.
        self._changed_at = time.monotonic()

    def more_followers(self, cluster: Cluster, env: Mapping[str, str]) -> list[Follower]:
        streams = record_streams(self._release, cluster.default_namespace, env)
        return [Follower(cluster, stream, self) for stream in streams]

    def _latest(self) -> tuple[int, str]:
        return max((self._statuses or {}).items(), default=(0, ""))

    def is_deploying(self) -> bool:
        is_stuck = time.monotonic() - self._changed_at > self._stuck_after.total_seconds()
        return self._latest()[1].startswith(("pending", "uninstalling")) and not is_stuck

    def listed(self, items: list[Json]) -> None:
        self._update(dict(map(_revision, items)))

    def written(self, item: Json, *, deleted: bool) -> None:
        number, status = _revision(item)
        others = {key: value for key, value in (self._statuses or {}).items() if key != number}
        self._update(others if deleted else {**others, number: status})

    def _update(self, statuses: dict[int, str]) -> None:
        before = None if self._statuses is None else self._latest()
        self._statuses = statuses
        if before != self._latest():
            self._changed_at = time.monotonic()
        if before not in (None, self._latest()):
            self.note()
