"""What Helm leaves in the cluster when a chart renders one object in several ways.

An upgrade writes them in turn. With server-side apply the last one replaces the others, and with
patches it may keep their fields. Helm 4 installs them at the same time, so any one may win.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from driftgate_adapters.backends.kubernetes.objects import Json


def _overlaid(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: _overlaid(under.get(key), value) for key, value in over.items()}
    return over


def possible_results(rendered: Sequence[Json]) -> list[Json]:
    """Return what the object may rightly be, starting with what the next upgrade would write."""
    return [*reversed(rendered), reduce(_overlaid, rendered)]
