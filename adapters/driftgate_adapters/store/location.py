"""Where the database is, and opening it."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, unquote, urlsplit

from driftgate_core.errors import Code, Refusal

if TYPE_CHECKING:
    from driftgate_adapters.store.database import SqlStore


@dataclass(frozen=True)
class Server:
    """A database on a PostgreSQL server. As text, it has no password."""

    url: str = field(repr=False)

    def __post_init__(self) -> None:
        """Refuse a URL with an unescaped password, parts of which would show in errors."""
        parts = urlsplit(self.url)
        hosts = parts.netloc.rpartition("@")[2].split(",")
        unescaped = parts.netloc.count("@") > 1 or "@" in parts.path or parts.fragment
        if unescaped or any(urlsplit(f"//{each}").port == 0 for each in hosts):
            raise ValueError
        parse_qsl(parts.query, strict_parsing=True)

    def __str__(self) -> str:
        parts = urlsplit(self.url)
        return f"postgresql://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @property
    def passwords(self) -> tuple[str, ...]:
        parts = urlsplit(self.url)
        given = (value for name, value in parse_qsl(parts.query) if name.endswith("password"))
        return tuple(filter(None, (unquote(parts.password or ""), *given)))


Location = Path | Server
# In `state_dir`.
KEY_FILE = "digest.key"


def files_of(location: Location) -> list[Path]:
    """Return a SQLite database's file, and the files beside it that can hold its data."""
    if isinstance(location, Server):
        return []
    suffixes = ("", "-wal", "-shm", "-journal", ".moved")
    return [location.with_name(location.name + suffix) for suffix in suffixes]


def open_store(location: Location) -> "AbstractAsyncContextManager[SqlStore]":
    """Open the store, creating and migrating its tables as needed."""
    if isinstance(location, Path):
        from driftgate_adapters.store.sqlite import open_sqlite

        return open_sqlite(location)
    if find_spec("asyncpg") is None:
        advice = "Install driftgate's [postgres] extra."
        raise Refusal(Code.CONFIG, f"PostgreSQL's driver isn't installed. {advice}")
    from driftgate_adapters.store.postgres import open_postgres

    return open_postgres(location.url)
