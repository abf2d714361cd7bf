"""Expands a `path` that contains `*` into one target for each matching root."""

import asyncio
import glob
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.git.settings import TOP
from driftgate_bot.config.errors import ConfigError
from driftgate_bot.config.root_names import root_names
from driftgate_core.errors import BackendError

_ANY_DEPTH = "**"


async def _in_repository(target: TargetSettings, provisions: Provisions, fresh: bool) -> list[Path]:
    """List the repository's files. Every command needs this, so it reuses the last fetch."""
    from driftgate_adapters.backends._shared.env_command import fetch
    from driftgate_adapters.backends._shared.repository import TargetClone

    try:
        clone = TargetClone(target, provisions)
    except BackendError:
        clone = TargetClone(target, await fetch(target, provisions))
    commit = await clone.last_fetched()
    try:
        if fresh or commit is None:
            commit = await TargetClone(target, await fetch(target, provisions)).fetch()
    except BackendError:
        if commit is None:
            raise
    return [TOP / name for name in await clone.files(commit)]


def _matched(parts: Sequence[str], pattern: Sequence[str]) -> list[str] | None:
    """Return what each part of the pattern with a `*` stands for. None if it doesn't match.

    A `**` stands for one folder or more. No `*` matches a hidden one.
    """
    if not parts or not pattern:
        return None if parts or pattern else []
    wanted, later = pattern[0], pattern[1:]
    if "*" not in wanted:
        return _matched(parts[1:], later) if parts[0] == wanted else None
    for size, part in enumerate(parts if wanted == _ANY_DEPTH else parts[:1], 1):
        if part.startswith(".") or not fnmatchcase(part, wanted.replace("[", "[[]")):
            break
        if (rest := _matched(parts[size:], later)) is not None:
            return ["/".join(parts[:size]), *rest]
    return None


def _roots(
    target: TargetSettings, pattern: Path, provisions: Provisions, fresh: bool
) -> dict[Path, list[str]]:
    """Return the folders that match and have code, each with what the `*`s stand for."""
    if target.git:
        # In a thread, since the caller may or may not be inside an event loop.
        with ThreadPoolExecutor(1) as thread:
            files = thread.submit(asyncio.run, _in_repository(target, provisions, fresh)).result()
    else:
        plain = str(pattern).replace("[", "[[]")
        files = [Path(each) for each in glob.glob(f"{plain}/*", recursive=True)]  # noqa: PTH207
    folders = sorted({file.parent for file in files if str(file).endswith(target.code_suffixes())})
    return {
        folder: varying
        for folder in folders
        if (varying := _matched(folder.parts, pattern.parts)) is not None
    }


def _check_pattern(key: str, target: TargetSettings, pattern: Path) -> None:
    deep = [part for part in pattern.parts if _ANY_DEPTH in part]
    if deep and not target.roots_at_any_depth:
        raise ConfigError(key, "** isn't understood. Write one * for each level, as in “envs/*/*”.")
    if set(deep) - {_ANY_DEPTH}:
        raise ConfigError(key, "** stands for whole folders, as in “live/**”.")


def expand(
    targets: dict[str, TargetSettings],
    provisions: Provisions,
    fresh: bool,
    *,
    may_be_empty: bool = False,
) -> dict[str, TargetSettings]:
    """Return the targets, with each pattern replaced by its roots.

    A pattern that matches nothing is taken for a typo, unless it `may_be_empty`.
    """
    found: dict[str, TargetSettings] = {}
    for name, target in targets.items():
        key, pattern = f"targets.{name}.path", target.pattern()
        if pattern is None:
            found[name] = target
            continue
        _check_pattern(key, target, pattern)
        try:
            roots = _roots(target, pattern, provisions, fresh)
        except BackendError:
            # Its scans will report the error, and the other targets still load.
            found[name] = target
            continue
        if not roots and not may_be_empty:
            raise ConfigError(
                key, f"no folder that it matches has code for a {target.kind} target."
            )
        written = {root: "/".join([name, *varying]) for root, varying in roots.items()}
        for root, own in root_names(written, found.keys() - targets.keys()).items():
            # A table with this name overrides the pattern for this root.
            if own not in targets:
                found[own] = target.for_root(pattern, root, roots[root])
    return found
