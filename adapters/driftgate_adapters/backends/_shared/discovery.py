"""What `driftgate init` gives each kind to search, and the targets that the kind suggests."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from driftgate_adapters import files

_NOT_DEPLOYED = {
    *("modules", "roles", "ansible_collections", "vendor"),
    *("example", "examples", "test", "tests", "molecule"),
}
# In one of these, a folder named “test” is an environment like any other.
ENVIRONMENT_PARENTS = {
    *("env", "envs", "environment", "environments"),
    *("live", "stacks", "overlays", "clusters", "inventory", "inventories"),
}
_LARGEST = 2**20


@dataclass(frozen=True)
class Draft:
    kind: str
    # The parts that the target's name is made from, the most specific last.
    words: tuple[str, ...]
    lines: tuple[str, ...]
    # The parts of its path, or its inventory's, one of which may name its environment.
    place: tuple[str, ...] = ()
    # One target with a `*` that stands for this and the others beside it, and finds new ones too.
    pattern: "Draft | None" = None


@dataclass(frozen=True)
class Discovery:
    drafts: Sequence[Draft]
    # Lower ones are written first: machines, then what is installed on them.
    order: int = 100
    # Files that were given no target, under the heading of a comment that lists them.
    left_out: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Other kinds' drafts for folders that are really part of these targets.
    replaces: Sequence[Draft] = ()


def quoted(value: object) -> str:
    return json.dumps(str(value), ensure_ascii=False)


def quoted_path(top: Path, path: Path) -> str:
    """Quote a path relative to `top`.

    One that would start with “~” stays absolute, or it would be read as a home folder.
    """
    relative = str(path.relative_to(top))
    return quoted(path if relative.startswith("~") else relative)


def small_text(path: Path) -> str:
    """Return a file's text, or "" if it is large or can't be read."""
    try:
        small = path.stat().st_size <= _LARGEST
        return path.read_text(encoding="utf-8-sig", errors="replace") if small else ""
    except OSError:
        return ""


def _is_deployed(path: Path) -> bool:
    folders = path.parts[:-1]
    return not any(
        name in _NOT_DEPLOYED and parent not in ENVIRONMENT_PARENTS
        for parent, name in zip(("", *folders), folders, strict=False)
    )


class SourceTree:
    """The files in a folder, without modules, examples and tests."""

    def __init__(self, top: Path) -> None:
        self.top = top
        deployed = [path for path in files.walk(top) if _is_deployed(path.relative_to(top))]
        # A name that isn't text can't be written in the configuration.
        self.files = [path for path in deployed if str(path.relative_to(top)).isprintable()]
        self.yaml_texts = {
            path: small_text(path) for path in self.files if path.suffix in (".yml", ".yaml")
        }
