"""Reads a database's format version, and migrates it to this release's."""

from datetime import datetime
from pathlib import Path

import sqlalchemy as sa

from driftgate_adapters.store.tables import UtcTime
from driftgate_core.errors import Code, Refusal

SCHEMA = "4"
_OLDER_FORMATS = [str(number) for number in range(1, int(SCHEMA))]


def version_of(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    version: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    return version


def last_heartbeat(connection: sa.Connection) -> datetime | None:
    """Return the last heartbeat of a server that uses an earlier format."""
    version = version_of(connection)
    if version not in _OLDER_FORMATS:
        return None
    # Later formats keep the end of each server's lease, which moves on with every beat too.
    table, column = ("installation", "server_seen") if version == "1" else ("servers", "until")
    seen: datetime | None = connection.scalar(
        sa.select(sa.func.max(sa.column(column, UtcTime))).select_from(sa.table(table))
    )
    return seen


def upgrade(connection: sa.Connection) -> None:
    # Alembic is slow to import, and almost no start needs it.
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config(attributes={"connection": connection})
    folder = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    known = {each.revision for each in ScriptDirectory.from_config(config).walk_revisions()}
    if (found := version_of(connection)) and found not in known:
        raise Refusal(
            Code.STORE,
            f"The database has format {found}, from a newer driftgate. This one reads up to "
            f"{SCHEMA}, so upgrade it.",
        )
    command.upgrade(config, "head")
