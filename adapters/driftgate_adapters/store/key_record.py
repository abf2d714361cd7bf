"""What the database keeps about the digest key."""

from dataclasses import dataclass, field

import sqlalchemy as sa

from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import installation
from driftgate_adapters.store.tables import targets as statuses


@dataclass(frozen=True)
class KeyRecord:
    # The salt, if there is one. While there is no check value, it is the key as it was made.
    material: bytes = field(repr=False)
    check: str | None


class KeyRecords(Queries):
    async def get(self) -> KeyRecord | None:
        """Return the record. On PostgreSQL, a reader that began just before `save` gets None."""
        row = await self._sql.row(sa.select(installation.c.digest_key, installation.c.key_check))
        return KeyRecord(bytes.fromhex(row.digest_key), row.key_check) if row else None

    async def save(self, salt: bytes, check: str) -> None:
        (row,) = await self._sql.rows(sa.select(installation))
        # An update would leave the old row in PostgreSQL's file until a vacuum reuses its space.
        on_server = self._sql.connection.dialect.name == "postgresql"
        await self._sql.execute(
            sa.text("TRUNCATE installation") if on_server else installation.delete()
        )
        kept = {name: value for name, value in row._asdict().items() if value is not None}
        values = kept | {"digest_key": salt.hex(), "key_check": check}
        await self._sql.execute(installation.insert().values(values))

    async def has_been_used(self) -> bool:
        scanned = await self._sql.value(sa.select(sa.func.count()).select_from(statuses))
        return bool(scanned or await self._sql.value(sa.select(installation.c.audit_seq)))
