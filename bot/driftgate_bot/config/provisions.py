"""What the configuration gives every backend besides its own settings."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from driftgate_adapters.infra.security.rules import Rules
from driftgate_adapters.infra.settings import Provisions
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


def shared(
    file: ConfigFile,
    secrets: tuple[str, ...],
    variables: Mapping[str, str],
    folder: Path,
    cache: Path,
) -> Provisions:
    return Provisions(
        digest=Digester(b"", "", ""),
        variables=variables,
        own_secrets=secrets,
        private=frozenset(_private(file.model_dump(serialize_as_any=True))),
        folder=folder,
        cache=cache,
        security=Rules(file.security),
    )
