"""The files that a Kustomization is built from."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from driftgate_adapters.backends.kubernetes.kubectl import KUSTOMIZATIONS
from driftgate_adapters.editing.drafts import Drafts
from driftgate_adapters.editing.text import CannotRewrite
from driftgate_core.errors import BackendError

# The files listed under these keys can name more files.
_PLUGIN_KEYS = ("transformers", "generators", "validators")


def kustomization_in(folder: Path) -> Path | None:
    return next((folder / name for name in KUSTOMIZATIONS if os.path.isfile(folder / name)), None)  # noqa: PTH113 - Path.is_file raises for a name that is too long


def named(folder: Path, name: str) -> Path:
    return Path(os.path.normpath(folder / name))


def documents(drafts: Drafts, path: Path) -> list[Any]:
    """Return a file's documents, or none if it isn't a file of YAML. Kustomize reports that."""
    try:
        return drafts.documents(path)
    except (CannotRewrite, BackendError, OSError, ValueError):
        return []


def _names(value: Any) -> Iterator[str]:
    """Yield each text that may be a path. A generator's file may be written as KEY=PATH."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _names(item)
    elif isinstance(value, str) and value and "\n" not in value:
        yield from {value, value.partition("=")[2] or value}


def of(folder: Path) -> set[Path]:
    """Return the files of a Kustomization, and those of its local bases and components."""
    found, folders = set[Path](), [named(folder, ".")]
    while folders:
        folder = folders.pop()
        if (file := kustomization_in(folder)) is None or file in found:
            continue
        found.add(file)
        values = [each for each in documents(Drafts(), file) if isinstance(each, dict)]
        plugins = _names([value.get(key) for value in values for key in _PLUGIN_KEYS])
        configured = [documents(Drafts(), named(folder, name)) for name in plugins]
        for path in (named(folder, name) for name in _names([values, configured])):
            if not os.path.isfile(path):  # noqa: PTH113 - as above
                folders.append(path)
            elif path.is_relative_to(folder):
                found.add(path)
    return found


def own_kustomizations(top: Path) -> list[Path]:
    """Return the overlay's kustomization, then those in its folder that nothing there shares."""
    inside = {path for name in KUSTOMIZATIONS for path in top.rglob(name)}
    used = of(top)
    shared = {path for other in inside - used for path in of(other.parent)}
    own = ((inside & used) - shared) | {path for path in inside if path.parent == top}
    return sorted(own, key=lambda path: (len(path.parts), path))


def files_read(path: Path) -> set[Path]:
    """Return the files that a `kubernetes` target with this path reads."""
    if kustomization_in(path):
        return of(path)
    inside = path.rglob("*") if path.is_dir() else [path]
    return {file for file in inside if file.suffix in (".yaml", ".yml", ".json") and file.is_file()}
