"""The events that clouds have sent, kept to know a repeat and to match names that come later."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

import sqlalchemy as sa

from driftgate_adapters.store.forms import stored
from driftgate_adapters.store.queries import Queries, batches
from driftgate_adapters.store.tables import cloud_events, event_counts, event_names
from driftgate_core.model.hint import CloudEvent, EventOutcome, ReceivedEvent

_FORGOTTEN_AT_ONCE = 500


class CloudEvents(Queries):
    async def add_new(self, events: Sequence[ReceivedEvent], /) -> list[ReceivedEvent]:
        new = {each.key: each for each in events}
        for batch in batches(list(new)):
            known = sa.select(cloud_events.c.key).where(cloud_events.c.key.in_(batch))
            for row in await self._sql.rows(known):
                del new[row.key]
        rows = [
            {
                "key": key,
                "received_at": each.received_at,
                "body": stored(CloudEvent).dump_python(each.event, mode="json"),
            }
            for key, each in new.items()
        ]
        names = [
            {"event": key, "name": name} for key, each in new.items() for name in each.event.names
        ]
        await self._sql.insert(cloud_events, rows)
        await self._sql.insert(event_names, names)
        return list(new.values())

    async def naming(self, names: Collection[str]) -> list[ReceivedEvent]:
        found = {}
        for batch in batches(names):
            keys = sa.select(event_names.c.event).where(event_names.c.name.in_(batch))
            query = sa.select(cloud_events).where(cloud_events.c.key.in_(keys))
            for row in await self._sql.rows(query):
                event = stored(CloudEvent).validate_python(row.body)
                found[row.key] = ReceivedEvent(row.key, event, row.received_at)
        return sorted(found.values(), key=lambda each: each.received_at)

    async def count(self, outcomes: Mapping[EventOutcome, int], /) -> None:
        for outcome, number in outcomes.items():
            add = event_counts.update().filter_by(outcome=outcome)
            if number and not await self._sql.changed(
                add.values(total=event_counts.c.total + number)
            ):
                await self._sql.insert(event_counts, [{"outcome": outcome, "total": number}])

    async def totals(self) -> dict[str, int]:
        return {row.outcome: row.total for row in await self._sql.rows(sa.select(event_counts))}

    async def forget_before(self, moment: datetime, /) -> int:
        old = sa.select(cloud_events.c.key).where(cloud_events.c.received_at < moment)
        if keys := [row.key for row in await self._sql.rows(old.limit(_FORGOTTEN_AT_ONCE))]:
            await self._sql.execute(event_names.delete().where(event_names.c.event.in_(keys)))
            await self._sql.execute(cloud_events.delete().where(cloud_events.c.key.in_(keys)))
        return len(keys)
