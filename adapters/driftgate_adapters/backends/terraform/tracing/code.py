"""A root's files, with edits laid over them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from driftgate_adapters.backends.terraform import hcl
from driftgate_adapters.backends.terraform.hcl import Node
from driftgate_adapters.backends.terraform.tracing import bodies
from driftgate_adapters.backends.terraform.tracing.bodies import Body, Module
from driftgate_adapters.editing import text
from driftgate_adapters.editing.text import CannotRewrite, Splice

# Stands for Terragrunt's working copy, in the names of files that are fetched or generated.
FETCHED = ".terragrunt-cache"


@dataclass(frozen=True)
class Layout:
    """A root's code and inputs, as they were read. A trial or a session's end can't change them."""

    # The root's folder, or the Terragrunt unit's. Files are named from here.
    root: Path
    texts: Mapping[Path, str] = field(default_factory=dict, repr=False)
    # The files of each module, by the names of the calls that lead to it: "a.b". The root's is "".
    modules: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    # Each one overrides those before it.
    var_files: tuple[Path, ...] = ()
    # A Terragrunt unit's own file, and then those that it includes or reads.
    unit_files: tuple[Path, ...] = ()
    # The variables that `TF_VAR_…` sets.
    from_environment: frozenset[str] = frozenset()
    workspace: str = "default"


@dataclass
class _Parsed:
    files: dict[tuple[Path, str], Body] = field(default_factory=dict)
    modules: dict[tuple[Body, ...], Module] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Code:
    layout: Layout
    # The whole new text of each edited file.
    edited: Mapping[Path, str] = field(default_factory=dict, repr=False)
    # Shared with every edited version.
    _parsed: _Parsed = field(default_factory=_Parsed, repr=False)

    def path(self, name: str) -> Path:
        return Path(os.path.normpath(self.layout.root / name))

    def file(self, path: Path) -> Body:
        key = path, self.edited.get(path, self.layout.texts.get(path, ""))
        if key not in self._parsed.files:
            name = os.path.relpath(path, self.layout.root)
            self._parsed.files[key] = bodies.of_file(hcl.parse(name, key[1]))
        return self._parsed.files[key]

    def module(self, paths: Iterable[Path]) -> Module:
        files = tuple(map(self.file, paths))
        return self._parsed.modules.setdefault(files, Module(files))

    @cached_property
    def root(self) -> Module:
        new = (path for path in self.edited if path not in self.layout.texts)
        return self.module([*new, *self.layout.modules.get("", ())])

    @cached_property
    def var_files(self) -> list[Body]:
        return [self.file(path) for path in self.layout.var_files]

    def owns(self, node: Node) -> bool:
        """Whether this is the root's own code or input. Modules are shared, and never edited."""
        layout, path = self.layout, self.path((node.inside or node).name)
        is_input = path in (*layout.var_files, *layout.unit_files)
        return path.parent == layout.root or (is_input and FETCHED not in path.parts)

    def spliced(self, node: Node, splices: Iterable[Splice]) -> "Code":
        """Return the code with these edits to the file that has the node."""
        if "\N{REPLACEMENT CHARACTER}" in node.source:
            raise CannotRewrite(f"{node.name} isn't UTF-8. Save it again with that encoding")
        new = text.spliced(node.source, splices)
        return replace(self, edited={**self.edited, self.path(node.name): new})

    def appended(self, name: str, block: str) -> "Code":
        """Return the code with a block at the end of this file, which needn't exist yet."""
        file = self.file(self.path(name)).node
        old = file.source
        line_end = "\n" if old and not old.endswith("\n") else ""
        blank_line = "\n" if old.strip() else ""
        return self.spliced(file, [(len(old), len(old), f"{line_end}{blank_line}{block}\n")])
