"""A root's files, with edits laid over them."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from driftgate_adapters.backends.terraform import hcl
from driftgate_adapters.backends.terraform.code import sources_in
from driftgate_adapters.backends.terraform.hcl import Node
from driftgate_adapters.backends.terraform.tracing import bodies
from driftgate_adapters.backends.terraform.tracing.bodies import Body, Module
from driftgate_adapters.editing import text
from driftgate_adapters.editing.text import Splice

_OVERRIDE = re.compile(r"(^|_)override\.(tf|tofu)(\.json)?$")


@dataclass(frozen=True)
class Layout:
    """Where a root's code and its inputs are."""

    # Files are named from here.
    root: Path
    # The folder of each installed module, by the names of the calls that lead to it: "a.b".
    modules: Mapping[str, Path] = field(default_factory=dict)
    # Each one overrides those before it.
    var_files: tuple[Path, ...] = ()
    # The variables that `TF_VAR_…` sets.
    from_environment: frozenset[str] = frozenset()
    reads_tofu_files: bool = True
    workspace: str = "default"


def sources(folder: Path, reads_tofu_files: bool) -> list[Path]:
    """Return the files that the tool reads, with overrides last. x.tofu takes the place of x.tf."""
    found = set(sources_in(folder))
    for path in list(found):
        if (plain := re.sub(r"\.tofu(\.json)?$", r".tf\1", path.name)) != path.name:
            found.discard(path.with_name(plain) if reads_tofu_files else path)
    return sorted(found, key=lambda path: (bool(_OVERRIDE.search(path.name)), path.name))


@dataclass
class _Cache:
    """What was read from disk. A trial may write there later, so nothing is read twice."""

    texts: dict[Path, str] = field(default_factory=dict)
    listings: dict[Path, list[Path]] = field(default_factory=dict)
    parsed: dict[tuple[Path, str], Body] = field(default_factory=dict)
    modules: dict[tuple[Body, ...], Module] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Code:
    layout: Layout
    # The whole new text of each edited file.
    edited: Mapping[Path, str] = field(default_factory=dict, repr=False)
    _cache: _Cache = field(default_factory=_Cache, repr=False)

    def path(self, name: str) -> Path:
        return Path(os.path.normpath(self.layout.root / name))

    def _text(self, path: Path) -> str:
        if path not in self._cache.texts:
            self._cache.texts[path] = text.read(path) if path.is_file() else ""
        return self.edited.get(path, self._cache.texts[path])

    def file(self, path: Path) -> Body:
        name = os.path.relpath(path, self.layout.root)
        key = self.path(name), self._text(self.path(name))
        if key not in self._cache.parsed:
            self._cache.parsed[key] = bodies.of_file(hcl.parse(name, key[1]))
        return self._cache.parsed[key]

    def _sources(self, folder: Path) -> list[Path]:
        if folder not in self._cache.listings:
            self._cache.listings[folder] = sources(folder, self.layout.reads_tofu_files)
        listed = self._cache.listings[folder]
        new = (path for path in self.edited if path.parent == folder and path not in listed)
        return [*(path for path in new if path.suffix in (".tf", ".tofu")), *listed]

    def module(self, folder: Path) -> Module:
        files = tuple(map(self.file, self._sources(folder)))
        return self._cache.modules.setdefault(files, Module(files))

    @cached_property
    def root(self) -> Module:
        return self.module(self.path("."))

    @cached_property
    def var_files(self) -> list[Body]:
        return [self.file(path) for path in self.layout.var_files]

    def owns(self, node: Node) -> bool:
        """Whether this is the root's own code or input. Modules are shared, and never edited."""
        name = (node.inside or node).name
        own = [*self.root.files, *(body.node for body in self.var_files)]
        return any(file.name == name for file in own)

    def spliced(self, node: Node, splices: Iterable[Splice]) -> "Code":
        """Return the code with these edits to the file that has the node."""
        new = text.spliced(node.source, splices)
        return replace(self, edited={**self.edited, self.path(node.name): new})

    def appended(self, name: str, block: str) -> "Code":
        """Return the code with a block at the end of this file, which needn't exist yet."""
        file = self.file(self.path(name)).node
        old = file.source
        line_end = "\n" if old and not old.endswith("\n") else ""
        blank_line = "\n" if old.strip() else ""
        return self.spliced(file, [(len(old), len(old), f"{line_end}{blank_line}{block}\n")])
