"""How git differs from what a release recorded."""

from contextlib import suppress
from dataclasses import dataclass

from driftgate_adapters.backends.helm import rendering
from driftgate_adapters.backends.helm.chart import Source
from driftgate_adapters.backends.helm.desired import CONFIG_KINDS, Desired, Merger, Renderings
from driftgate_adapters.backends.helm.generated import key_of
from driftgate_adapters.backends.helm.post_renderer import Pinned
from driftgate_adapters.backends.helm.program import Helm, Revision
from driftgate_adapters.backends.helm.rendering import Rendering
from driftgate_adapters.backends.kubernetes import secrets
from driftgate_adapters.backends.kubernetes.cluster import Cluster, Denied
from driftgate_adapters.backends.kubernetes.compare import resolve
from driftgate_adapters.backends.kubernetes.objects import Json
from driftgate_core.digest import Digester
from driftgate_core.errors import BackendError


@dataclass(frozen=True, repr=False)
class Difference:
    git: Rendering
    # None if there is no release.
    recorded: Rendering | None
    desired: Desired
    agrees: bool
    # Of git's chart and values, and of the release's record.
    digests: tuple[str, str]
    # What an upgrade must install, if that isn't what the chart renders.
    pinned: Pinned | None


async def difference(
    helm: Helm, cluster: Cluster, source: Source, latest: Revision | None, digest: Digester
) -> Difference:
    recorded = await rendering.recorded(helm, latest) if latest else None
    _learn_secrets(cluster, recorded)
    git = await rendering.as_upgrade(helm, source.chart, source.values)
    _learn_secrets(cluster, git)
    live = await _live_sources(cluster, git, recorded)
    again, as_install = git, None
    if git != recorded or not _has_live_secrets(git, live, cluster.default_namespace):
        again = await rendering.varied(helm, source.chart, source.values)
        # A chart may refuse to render without what it looks up.
        with suppress(BackendError):
            if recorded:
                as_install = await rendering.varied(
                    helm, source.chart, source.values, as_install=True
                )
    renderings = Renderings(git, again, as_install, recorded)
    desired = Merger(renderings, live, cluster.default_namespace, digest).desired()
    cluster.redactor.learn(desired.private)
    lasting, objects = digest.for_any_target(), list(desired.objects.values())
    is_as_rendered = all(item in git.objects for item in objects) and all(
        key_of(item, cluster.default_namespace) in desired.objects for item in git.objects
    )
    return Difference(
        git,
        recorded,
        desired,
        renderings.has_same_inputs and not desired.differing and not desired.differing_hooks,
        (
            lasting(source.hashes, git.values),
            lasting(recorded and (recorded.chart, recorded.values, recorded.objects)),
        ),
        None if is_as_rendered else Pinned(objects, git.hooks),
    )


def _learn_secrets(cluster: Cluster, rendered: Rendering | None) -> None:
    if rendered:
        cluster.redactor.learn_named(rendered.values)
        for item in (*rendered.objects, *rendered.hooks):
            secrets.learn_from(cluster.redactor, item)


def _has_live_secrets(git: Rendering, live: dict[str, Json], namespace: str) -> bool:
    return all(
        live.get(key_of(item, namespace), item).get("data") == item.get("data")
        for item in git.objects
    )


async def _live_sources(
    cluster: Cluster, git: Rendering, recorded: Rendering | None
) -> dict[str, Json]:
    """Return the live objects whose generated values count, by address.

    A Secret may have been rotated on purpose. For other objects the record counts, if there is one.
    """
    items = [item for item in git.objects if item["kind"] == "Secret" or not recorded]
    items += (hook for hook in git.hooks if hook["kind"] in CONFIG_KINDS)
    found = {}
    for ref in (await resolve(cluster, items)).objects:
        # The comparison names an object that can't be read, and then no upgrade is offered.
        with suppress(Denied):
            if live := await cluster.get(ref):
                secrets.learn_from(cluster.redactor, live)
                found[cluster.address(ref)] = live
    return found
