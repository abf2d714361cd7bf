"""The last configuration that was applied, and the renaming of stored records."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from driftgate_adapters.store.findings import OPEN
from driftgate_adapters.store.forms import stored
from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import (
    cloud_names,
    findings,
    hints,
    incidents,
    installation,
    known_targets,
    memos,
    proposals,
    suppressions,
    track_records,
)
from driftgate_adapters.store.tables import targets as statuses
from driftgate_adapters.stored_keys import from_stored, to_stored
from driftgate_core.model.known import KnownConfiguration, KnownTarget
from driftgate_core.model.proposal import NEXT


class Configuration(Queries):
    async def get(self) -> KnownConfiguration | None:
        body = await self._sql.value(sa.select(installation.c.configuration))
        return stored(KnownConfiguration).validate_python(body) if body else None

    async def save(self, configuration: KnownConfiguration, /) -> None:
        body = stored(KnownConfiguration).dump_python(configuration, mode="json")
        await self._sql.changed(installation.update().values(configuration=body))

    async def targets(self, *, only_removed: bool = False) -> dict[str, KnownTarget]:
        query = sa.select(known_targets).order_by(known_targets.c.name)
        rows = await self._sql.rows(query.where(known_targets.c.removed) if only_removed else query)
        return {
            row.name: from_stored(
                KnownTarget, row._asdict() | {"successors": tuple(row.successors)}
            )
            for row in rows
        }

    async def save_targets(self, changed: Sequence[KnownTarget], /) -> None:
        if changed:
            old = known_targets.delete().filter_by(name=sa.bindparam("old"))
            await self._sql.execute(old, [{"old": each.name} for each in changed])
            await self._sql.execute(known_targets.insert(), list(map(to_stored, changed)))

    async def names_in_use(self) -> dict[str, str]:
        c = proposals.c
        names = sa.union(
            sa.select(findings.c.target).where(OPEN),
            sa.select(suppressions.c.target),
            sa.select(c.target).where(c.holds.is_not(None)),
        ).subquery()
        newest = sa.select(sa.func.max(c.id)).group_by(c.target).correlate(None)
        last = sa.select(c.target, c.environment).where(c.id.in_(newest)).subquery()
        query = sa.select(names.c.target, last.c.environment)
        rows = await self._sql.rows(query.outerjoin(last, last.c.target == names.c.target))
        return {name: environment or "" for name, environment in rows if name}

    async def rename_targets(self, names: Mapping[str, str], /) -> None:
        # A name that is both old and new moves to a temporary one first. No real name has a space.
        temporary = {old: f"{old} " for old in names.keys() & set(names.values())}
        await self._rename(temporary)
        await self._rename({temporary.get(old, old): new for old, new in names.items()})

    async def _rename(self, names: Mapping[str, str]) -> None:
        if not names:
            return
        self._sql.made_work = True
        old, new = sa.bindparam("old", type_=sa.Text), sa.bindparam("new", type_=sa.Text)
        statements: list[sa.Executable] = []
        for table, live in ((findings, OPEN), (suppressions, sa.true()), (memos, sa.true())):
            ours = sa.select(table.c.address).where(table.c.target == old, live).correlate(None)
            statements += [
                table.delete().where(table.c.target == new, live, table.c.address.in_(ours)),
                table.update().where(table.c.target == old).values(target=new),
            ]
        scanned = sa.select(statuses.c.name).where(statuses.c.name == old).correlate(None)
        named = sa.select(cloud_names.c.name).where(cloud_names.c.target == old).correlate(None)
        records = track_records.c
        routines = sa.select(records.routine).where(records.target == old).correlate(None)
        # Only one run can hold a name. A second goes on holding the old one.
        held = sa.select(proposals.c.id).where(proposals.c.holds == new).correlate(None)
        c, runs = proposals.c, proposals.update().values(target=new)
        statements += [
            track_records.delete().where(records.target == new, records.routine.in_(routines)),
            track_records.update().where(records.target == old).values(target=new),
            incidents.update().where(incidents.c.target == old).values(target=new),
            hints.update().where(hints.c.target == old).values(target=new),
            cloud_names.delete().where(cloud_names.c.target == new, named.exists()),
            cloud_names.update().where(cloud_names.c.target == old).values(target=new),
            statuses.delete().where(statuses.c.name == new, scanned.exists()),
            statuses.update().where(statuses.c.name == old).values(name=new),
            runs.where(c.holds == old, ~held.exists()).values(holds=new),
            runs.where(c.target == old, c.holds.is_(None)),
        ]
        for statement in statements:
            await self._sql.execute(
                statement, [{"old": name, "new": to} for name, to in names.items()]
            )

    async def rename_environment(self, old: str, new: str) -> None:
        ended = proposals.update().where(proposals.c.state.not_in(NEXT))
        await self._sql.changed(ended.filter_by(environment=old).values(environment=new))
