"""How git differs from what a release recorded."""

from contextlib import suppress
from dataclasses import dataclass

from driftgate_adapters.backends.helm import rendering, salted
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
from driftgate_adapters.files import in_thread
from driftgate_adapters.process.signals import suppress_refusal
from driftgate_core.digest import Digester


@dataclass(frozen=True, repr=False)
class Difference:
    git: Rendering
    # None if there is no release.
    recorded: Rendering | None
    desired: Desired
    # The desired objects, as a manifest.
    objects: list[Json]
    agrees: bool
    # Of git's chart and values, and of the release's record.
    digests: tuple[str, str]
    # What an upgrade must install, if that isn't what the chart renders.
    pinned: Pinned | None


class Renderer:
    """Renders a chart for one session, whose plans share the result while nothing has changed."""

    def __init__(self, helm: Helm, cluster: Cluster) -> None:
        self._helm, self._cluster = helm, cluster
        self._last: tuple[object, Renderings] | None = None

    async def renderings(self, source: Source, latest: Revision | None) -> Renderings:
        key = (source.hashes, source.values_hashes, latest)
        if self._last is None or self._last[0] != key:
            self._last = key, await self._render(source, latest)
        return self._last[1]

    async def _render(self, source: Source, latest: Revision | None) -> Renderings:
        helm, chart, values = self._helm, source.chart, source.values
        recorded = await rendering.recorded(helm, latest) if latest else None
        _learn_secrets(self._cluster, recorded)
        git = await rendering.as_upgrade(helm, chart, values)
        _learn_secrets(self._cluster, git)
        # What renders as it was recorded has no new generated value.
        if git == recorded:
            return Renderings(git, git, None, recorded)
        again, as_install = await rendering.varied(helm, chart, values), None
        may_differ = await in_thread(rendering.may_tell_an_install, chart, values)
        # A chart may refuse to render without what it looks up.
        with suppress_refusal():
            if recorded and may_differ:
                as_install = await rendering.varied(helm, chart, values, as_install=True)
        outdated = []
        if recorded:
            namespace = self._cluster.default_namespace
            outdated = await salted.outdated_hashes(
                helm, chart, recorded.values, git.values, namespace
            )
        return Renderings(git, again, as_install, recorded, outdated)


async def difference(
    cluster: Cluster, source: Source, renderings: Renderings, digest: Digester
) -> Difference:
    git, recorded = renderings.git, renderings.recorded
    live = await _live_sources(cluster, git, recorded)
    desired = Merger(renderings, live, cluster.default_namespace, digest).desired()
    cluster.redactor.learn(desired.private)
    addresses = [key_of(item, cluster.default_namespace) for item in git.objects]
    # Helm applies both forms of an object that a chart renders twice.
    repeated = [item for at, item in enumerate(git.objects) if addresses[at] in addresses[at + 1 :]]
    lasting, objects = digest.for_any_target(), [*repeated, *desired.objects.values()]
    is_as_rendered = len(objects) == len(addresses) and all(it in git.objects for it in objects)
    # A draw may equal the kept value by chance, and the upgrade would draw again.
    is_as_rendered &= renderings.again.objects == git.objects
    return Difference(
        git,
        recorded,
        desired,
        objects,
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
