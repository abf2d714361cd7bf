"""What the configuration gives every backend besides its own settings."""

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

_NAME_ONE = ("url_from", "source_from", "scratch_from", "token_from")
_NAME_SEVERAL = ("env_from", "headers_from")


def _private(table: object) -> Iterator[str]:
    """The variables that the configuration names as secrets, wherever it does so."""
    if isinstance(table, dict):
        for key, inner in table.items():
            if key in _NAME_ONE and isinstance(inner, str):
                yield inner
            elif key in _NAME_SEVERAL and isinstance(inner, dict):
                yield from (it for it in inner.values() if isinstance(it, str))
            else:
                yield from _private(inner)
    elif isinstance(table, tuple | list):
        yield from (name for inner in table for name in _private(inner))


def _not_code(file: ConfigFile, state_dir: Path, own_files: Iterable[Path]) -> Iterator[str]:
    kept = [state_dir / name for name in ("cache", "patches", "chat-history", KEY_FILE)]
    outputs = [path for target in file.targets.values() for path in target.output_paths().values()]
    for path in (*own_files, *kept, *outputs):
        # It may be a link, and be met by either name.
        for each in {path.resolve(), path.parent.resolve() / path.name}:
            yield glob.escape(str(each))
    for pattern in file.not_code:
        yield posixpath.normpath(os.path.expanduser(pattern))  # noqa: PTH111 - it never raises


def shared(
    file: ConfigFile,
    secrets: tuple[str, ...],
    variables: Mapping[str, str],
    folder: Path,
    state_dir: Path,
    own_files: Iterable[Path],
) -> Provisions:
    """`own_files` are those that driftgate reads or writes besides what is in `state_dir`."""
    return Provisions(
        digest=Digester(b"", "", ""),
        variables=variables,
        own_secrets=secrets,
        private=frozenset(_private(file.model_dump(serialize_as_any=True))),
        folder=folder,
        cache=state_dir / "cache",
        not_code=tuple(_not_code(file, state_dir, own_files)),
        security=Rules(file.security),
    )
