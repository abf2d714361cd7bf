"""Builds the `Provisions` that every backend gets besides its own settings."""

import glob
import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from driftgate_adapters.backends._shared.security.rules import Rules
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.store.location import KEY_FILE
from driftgate_bot.config.schema import ConfigFile
from driftgate_core.digest import Digester

_KEYS_NAMING_A_SECRET = ("url_from", "source_from", "scratch_from", "token_from")
_KEYS_NAMING_SECRETS = ("env_from", "headers_from")


def _secret_variables(table: object) -> Iterator[str]:
    """Yield the variables that the configuration names as secrets, in any table."""
    if isinstance(table, dict):
        for key, inner in table.items():
            if key in _KEYS_NAMING_A_SECRET and isinstance(inner, str):
                yield inner
            elif key in _KEYS_NAMING_SECRETS and isinstance(inner, dict):
                yield from (name for name in inner.values() if isinstance(name, str))
            else:
                yield from _secret_variables(inner)
    elif isinstance(table, tuple | list):
        yield from (name for inner in table for name in _secret_variables(inner))


def _not_code(file: ConfigFile, state_dir: Path, own_files: Iterable[Path]) -> Iterator[str]:
    kept = [state_dir / name for name in ("cache", "patches", "chat-history", KEY_FILE)]
    outputs = [path for target in file.targets.values() for path in target.output_paths().values()]
    for path in (*own_files, *kept, *outputs):
        # It may be a link, so exclude both its own path and its destination.
        for spelling in {path.resolve(), path.parent.resolve() / path.name}:
            yield glob.escape(str(spelling))
    for pattern in file.not_code:
        yield posixpath.normpath(os.path.expanduser(pattern))  # noqa: PTH111 - it never raises


def shared_provisions(
    file: ConfigFile,
    secrets: tuple[str, ...],
    variables: Mapping[str, str],
    folder: Path,
    state_dir: Path,
    own_files: Iterable[Path],
) -> Provisions:
    """Build the provisions. `own_files` are driftgate's files outside `state_dir`."""
    return Provisions(
        digest=Digester(b"", "", ""),
        variables=variables,
        own_secrets=secrets,
        private=frozenset(_secret_variables(file.model_dump(serialize_as_any=True))),
        folder=folder,
        cache=state_dir / "cache",
        not_code=tuple(_not_code(file, state_dir, own_files)),
        security=Rules(file.security),
    )
