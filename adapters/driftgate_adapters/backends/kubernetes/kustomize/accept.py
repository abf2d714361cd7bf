"""Accepting drift into a Kustomize overlay. Its bases and shared components are never edited."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.kubectl import KUSTOMIZATIONS, Kubectl
from driftgate_adapters.backends.kubernetes.kustomize import sources
from driftgate_adapters.backends.kubernetes.kustomize.places import Overlay
from driftgate_adapters.backends.kubernetes.objects import Json
from driftgate_adapters.backends.kubernetes.render_search import (
    RenderSearch,
    Solution,
    rewrite_with,
)
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_adapters.editing import mirror
from driftgate_adapters.editing.drafts import Drafts
from driftgate_adapters.files import in_thread
from driftgate_adapters.process import runner
from driftgate_core.model.patch import Rewrite

_NO_PLACE = (
    "no edit to the overlay sets {field}. A transformer or a replacement may set it after the "
    "patches. Edit that by hand"
)


def _secret_literals(files: set[Path]) -> list[str]:
    """Return each KEY=VALUE of a Secret. A short value is recognized only with its key."""
    return [
        str(literal)
        for file in files
        if file.name in KUSTOMIZATIONS
        for generator in Drafts().mapping(file).get("secretGenerator") or ()
        for literal in generator.get("literals") or ()
    ]


async def rewrite(
    drifted: Mapping[str, Write],
    addresses: Sequence[str],
    path: Path,
    kubectl: Kubectl,
    cluster: Cluster,
) -> Rewrite:
    top = path.resolve()
    files, overlay = await in_thread(sources.of, top), await in_thread(Overlay, top)
    cluster.redactor.learn(await in_thread(_secret_literals, files))

    async def render(drafts: Drafts) -> list[Json]:
        async with runner.scratch() as scratch:
            await in_thread(mirror.make, scratch, [top], drafts.edited, files)
            return await kubectl.read(mirror.inside(scratch, top))

    async def solve(address: str) -> Solution:
        return await search.solve(address, drifted[address], overlay.candidates, _NO_PLACE)

    search = RenderSearch(cluster, render, drifted)
    await search.start()
    return await rewrite_with(solve, addresses, top, cluster)
