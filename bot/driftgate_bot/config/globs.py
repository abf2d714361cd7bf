"""Expands a `path` that contains `*` into one target for each matching root."""

import asyncio
import glob
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from driftgate_adapters.backends._shared.env_command import fetch
from driftgate_adapters.backends._shared.repository import TargetClone
from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.git.settings import TOP
from driftgate_adapters.settings import Name
from driftgate_bot.config.errors import ConfigError
from driftgate_core.errors import BackendError


async def _in_repository(target: TargetSettings, provisions: Provisions, fresh: bool) -> list[Path]:
    """List the repository's files. Every command needs this, so it reuses the last fetch."""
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


def _matches(folder: Path, pattern: Path) -> bool:
    pairs = zip(folder.parts, pattern.parts, strict=False)
    return len(folder.parts) == len(pattern.parts) and all(
        fnmatchcase(part, wanted.replace("[", "[[]")) and (part == wanted or part[0] != ".")
        for part, wanted in pairs
    )


def _roots(
    target: TargetSettings, pattern: Path, provisions: Provisions, fresh: bool
) -> list[Path]:
    if target.git:
        # In a thread, since the caller may or may not be inside an event loop.
        with ThreadPoolExecutor(1) as thread:
            files = thread.submit(asyncio.run, _in_repository(target, provisions, fresh)).result()
    else:
        plain = str(pattern).replace("[", "[[]")
        files = [Path(each) for each in glob.glob(f"{plain}/*")]  # noqa: PTH207
    marked = (file for file in files if str(file).endswith(target.code_suffixes()))
    return sorted({file.parent for file in marked if _matches(file.parent, pattern)})


def expand(
    targets: dict[str, TargetSettings], provisions: Provisions, fresh: bool
) -> dict[str, TargetSettings]:
    found = {}
    for name, target in targets.items():
        key, pattern = f"targets.{name}.path", target.pattern()
        if pattern is None:
            found[name] = target
            continue
        if "**" in str(pattern):
            raise ConfigError(
                key, "** isn't understood. Write one * for each level, as in “envs/*/*”."
            )
        try:
            roots = _roots(target, pattern, provisions, fresh)
        except BackendError:
            # Its scans will report the error, and the other targets still load.
            found[name] = target
            continue
        if not roots:
            raise ConfigError(
                key, f"no folder that it matches has code for a {target.kind} target."
            )
        for root in roots:
            varying = [
                part
                for part, wanted in zip(root.parts, pattern.parts, strict=True)
                if "*" in wanted
            ]
            own = "/".join([name, *varying])
            try:
                TypeAdapter(Name).validate_python(own)
            except ValidationError:
                raise ConfigError(
                    key, f"“{own}” can't be a target's name. Use a pattern that leaves it out."
                ) from None
            # A table with this name overrides the pattern for this root.
            if own not in targets:
                found[own] = target.for_root(pattern, root, varying)
    return found
