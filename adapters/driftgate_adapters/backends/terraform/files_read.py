"""The files that a root reads, found without running the tool."""

import os
from collections.abc import Iterable
from pathlib import Path

from driftgate_adapters.backends.terraform import code, hcl
from driftgate_adapters.backends.terraform.tracing import bodies, inputs
from driftgate_adapters.backends.terraform.tracing.expressions import Literal


def of_module(folder: Path) -> set[Path]:
    """Return a folder and its sources, with those of the local modules that it calls."""
    found, waiting = set[Path](), [folder]
    visited = set[Path]()
    while waiting:
        current = waiting.pop()
        if current.resolve() in visited:
            continue
        visited.add(current.resolve())
        sources = code.sources_in(current)
        found.update([current, *sources])
        for source in sources:
            waiting += (Path(os.path.normpath(current / each)) for each in _local_calls(source))
    return found


def _local_calls(source: Path) -> list[str]:
    text = code.text_of(source)
    if "module" not in text:
        return []
    calls = bodies.of_file(hcl.parse(source.name, text)).blocks("module", 1)
    places = (call.get("source") for _, call in calls)
    written = (str(place.value) for place in places if isinstance(place, Literal))
    return [place for place in written if place.startswith((".", "/"))]


def of_root(root: Path, var_files: Iterable[Path]) -> set[Path]:
    return {*of_module(root), *inputs.var_files(root, var_files)}
