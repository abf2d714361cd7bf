"""Finding the units in a repository, for `driftgate init`."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from driftgate_adapters.backends._shared.discovery import (
    Discovery,
    Draft,
    SourceTree,
    quoted_path,
    small_text,
)
from driftgate_adapters.backends.terraform import code
from driftgate_adapters.backends.terraform import discover as roots
from driftgate_adapters.backends.terragrunt.settings import UNIT_FILES

_SOURCE = re.compile(r'^[^#\n]*source\w*"?\s*[=:]\s*"(.*)"', re.M)
_INTERPOLATION = re.compile(r"\$\{[^{}]*\}")
_BINARY = re.compile(r'^\s*terraform_binary\s*=\s*"(tofu|terraform)"', re.M)
_INCLUDES = re.compile(r'^\s*"?include\b', re.M)
# A module for Terragrunt has no backend, or an empty one.
_OWN_STATE = re.compile(r'^\s*(backend\s+"\w+"|cloud)\s*\{\s*\w', re.M)
_MODULES = "These look like modules of the Terragrunt units, so they have no target:"


def _units(configs: Collection[Path]) -> list[Path]:
    """Leave out the files that only the units under them include."""
    above = {parent for path in configs for parent in path.parent.parents}
    return sorted(
        {
            path.parent
            for path in configs
            if path.parent not in above
            or code.sources_in(path.parent)
            or (_INCLUDES.search(text := small_text(path)) and _SOURCE.search(text))
        }
    )


def _module_patterns(texts: Iterable[str]) -> set[str]:
    """Return a pattern for the end of each source's path, with `*` for what is computed."""
    sources = (source for text in texts for source in _SOURCE.findall(text))
    paths = (_INTERPOLATION.sub("*", source).partition("?")[0] for source in sources)
    ends = (path.rpartition("//")[2] if "://" in path else path for path in paths)
    cleaned = ("/".join(part for part in end.split("/") if part.strip(".")) for end in ends)
    return {f"*/{end.removeprefix('*/')}" for end in cleaned if end.strip("*/")}


def _is_module(folder: Path, patterns: Collection[str]) -> bool:
    is_named = any(fnmatchcase(str(folder), pattern) for pattern in patterns)
    texts = map(small_text, code.sources_in(folder))
    return is_named and not any(map(_OWN_STATE.search, texts))


def _binary(unit: Path, named: Collection[str]) -> Iterator[str]:
    if len(named) == 1:
        yield from (f'binary = "{name}"' for name in named)
    else:
        yield from roots.binary_line(unit)


def _draft(top: Path, unit: Path, binaries: Collection[str]) -> Draft:
    def draft(path: Path, place: tuple[str, ...], pattern: Draft | None) -> Draft:
        lines = (f"path = {quoted_path(top, path)}", *_binary(unit, binaries), 'every = "1h"')
        return Draft("terragrunt", place or (top.name,), lines, place, pattern)

    place = unit.relative_to(top).parts
    return draft(unit, place, draft(unit.parent / "*", place[:-1], None) if place else None)


def discover(tree: SourceTree) -> Discovery:
    configs = [path for path in tree.files if path.name in UNIT_FILES]
    if not (units := _units(configs)):
        return Discovery(())
    texts = [small_text(path) for path in tree.files if path.name.endswith((".hcl", ".hcl.json"))]
    binaries = {name for text in texts for name in _BINARY.findall(text)}
    drafts = [_draft(tree.top, unit, binaries) for unit in units]
    # A pattern would also match a folder whose file is only there to be included.
    mixed = {path.parent.parent for path in configs if path.parent not in units}
    drafts = [
        replace(draft, pattern=None) if unit.parent in mixed else draft
        for unit, draft in zip(units, drafts, strict=True)
    ]
    patterns = _module_patterns(texts)
    found = {tree.top.joinpath(*root.place): root for root in roots.discover(tree).drafts}
    modules = [each for each in found if each not in units and _is_module(each, patterns)]
    return Discovery(
        drafts,
        order=10,
        left_out={_MODULES: [str(each.relative_to(tree.top)) for each in modules]},
        replaces=[found[folder] for folder in (*units, *modules) if folder in found],
    )
