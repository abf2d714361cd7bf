"""Reading the URL of the database."""

import re
from pathlib import Path

from driftgate_adapters.store.location import Location, Server
from driftgate_bot.config.errors import ConfigError


def database_at(key: str, url: str, base: Path) -> Location:
    if found := re.fullmatch(r"(?i:postgres(?:ql)?(?:\+asyncpg)?)://(.*)", url.strip()):
        try:
            return Server(f"postgresql://{found[1]}")
        except ValueError:
            advice = "In a password, write @ as %40, / as %2F, # as %23 and ? as %3F."
            raise ConfigError(
                key, f"write it as postgresql://USER:PASSWORD@HOST:PORT/NAME. {advice}"
            ) from None
    found = re.fullmatch(r"sqlite(?:\+aiosqlite)?:///(.+)", url)
    if not found or found[1] == ":memory:":
        forms = '"sqlite:///.driftgate/state.db" or "postgresql://USER@HOST/NAME"'
        raise ConfigError(key, f"write a SQLite file or a PostgreSQL URL, such as {forms}.")
    return base / Path(found[1]).expanduser()
