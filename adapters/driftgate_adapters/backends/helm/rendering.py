"""Rendering a target's chart as an upgrade of its release would."""

from collections.abc import Sequence
from pathlib import Path

from driftgate_adapters.backends.helm.chart import chart_copy
from driftgate_adapters.backends.helm.program import Helm
from driftgate_adapters.backends.helm.settings import HelmSettings
from driftgate_adapters.backends.kubernetes.objects import Json


async def render(helm: Helm, settings: HelmSettings, values: Sequence[Path]) -> list[Json]:
    """Return the chart's objects with these values files, without hooks. It changes nothing.

    What the chart makes at random differs from one call to the next.
    """
    async with chart_copy(helm, settings) as chart:
        return await helm.parse((await helm.dry_run(chart, values)).get("manifest", ""))
