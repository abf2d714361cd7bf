"""The outbox: the messages to send to each channel, and each channel's status."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from driftgate_adapters.store.forms import stored
from driftgate_adapters.store.queries import Queries, Row
from driftgate_adapters.store.tables import channels as health
from driftgate_adapters.store.tables import leases, messages
from driftgate_adapters.stored_keys import from_stored, to_stored
from driftgate_core.messages.message import Message
from driftgate_core.messages.outgoing import ChannelStatus, Delivery, Outgoing, Posted, as_edit_of
from driftgate_core.model.actor import is_sink

_UNSENT = messages.c.owed == sa.true()
_UNTRIED = _UNSENT & messages.c.ref.is_(None) & messages.c.in_doubt_since.is_(None)


def _aggregate(name: str, expression: Any, where: sa.ColumnElement[bool]) -> sa.Label[Any]:
    return sa.select(expression).where(where, messages.c.channel == health.c.name).label(name)


_CHANNELS = sa.select(
    health,
    _aggregate("waiting", sa.func.count(), _UNSENT),
    _aggregate("since", sa.func.min(messages.c.since), _UNSENT),
    _aggregate("rejected", sa.func.count(), messages.c.rejected > ""),
).order_by(health.c.name)


def _message(row: Row) -> Message:
    return stored(Message).validate_python(row.body)


def _body(message: Message) -> object:
    return stored(Message).dump_python(message, mode="json")


def _delivery(row: Row, parent: Row | None) -> Delivery:
    return Delivery(
        id=row.id,
        channel=row.channel,
        message=_message(row),
        key=row.key,
        card_of=row.card_of,
        revision=row.revision,
        nonce=row.nonce,
        broadcast=row.broadcast,
        thread=parent.thread if parent else None,
        posted=Posted(row.ref, row.thread) if row.ref else None,
        in_doubt_since=row.in_doubt_since,
        since=row.since,
        parent=_message(parent) if parent else None,
    )


class Outbox(Queries):
    async def _row(self, channel: str, key: str | None) -> Row | None:
        query = sa.select(messages).filter_by(channel=channel, key=key)
        return await self._sql.row(query) if key else None

    async def add(self, channels: Sequence[str], outgoing: Outgoing, now: datetime) -> None:
        for channel in channels:
            if (known := await self._row(channel, outgoing.key)) is None:
                await self._insert(channel, outgoing, now)
            elif not is_sink(channel):
                message = as_edit_of(outgoing.message, _message(known))
                await self._edit(known, message, outgoing.card_of, now)
            self._sql.made_work = True

    async def revise(
        self, channels: Sequence[str], key: str, change: Callable[[Message], Message], now: datetime
    ) -> None:
        for channel in channels:
            if known := await self._row(channel, key):
                await self._edit(known, change(_message(known)), known.card_of, now)
                self._sql.made_work = True

    async def _edit(self, known: Row, message: Message, card_of: int | None, now: datetime) -> None:
        if message != _message(known):
            edit = messages.update().filter_by(id=known.id)
            await self._sql.changed(
                edit.values(
                    body=_body(message),
                    card_of=card_of,
                    revision=known.revision + 1,
                    owed=True,
                    since=known.since if known.owed else now,
                )
            )

    async def make_urgent(
        self, channel: str, key: str, change: Callable[[Message], Message]
    ) -> bool:
        untried = sa.select(messages).filter_by(channel=channel, key=key, urgent=False)
        if (row := await self._sql.row(untried.where(_UNTRIED))) is None:
            return False
        update = messages.update().filter_by(id=row.id)
        body = _body(change(_message(row)))
        return await self._sql.changed(
            update.values(body=body, urgent=True, parent=None, broadcast=False)
        )

    async def _insert(self, channel: str, outgoing: Outgoing, now: datetime) -> None:
        if not await self._sql.row(sa.select(health).filter_by(name=channel)):
            await self._sql.changed(health.insert().values(name=channel, failures=0))
        await self._sql.changed(
            messages.insert().values(
                channel=channel,
                key=outgoing.key,
                parent=outgoing.parent,
                broadcast=outgoing.broadcast,
                card_of=outgoing.card_of,
                nonce=secrets.token_hex(12),
                body=_body(outgoing.message),
                urgent=outgoing.urgent,
                about=outgoing.about,
                revision=1,
                owed=True,
                since=now,
            )
        )

    async def withdraw(self, channels: Sequence[str], key: str) -> None:
        in_channels = messages.c.channel.in_(channels)
        await self._sql.changed(messages.delete().filter_by(key=key).where(in_channels, _UNTRIED))

    async def next_delivery(self, channel: str) -> Delivery | None:
        here = sa.select(messages).filter_by(channel=channel)
        oldest = here.order_by(messages.c.id).limit(1)
        urgent = await self._sql.row(oldest.filter_by(urgent=True))
        if (row := urgent or await self._sql.row(oldest.where(_UNSENT))) is None:
            return None
        if row.about:
            return await self._with_card(_delivery(row, None), row.about)
        parent = await self._sql.row(here.filter_by(key=row.parent)) if row.parent else None
        # A summary is added after the messages in its thread, but must be sent before them.
        if parent and parent.owed and not parent.ref and not parent.parent:
            return _delivery(parent, None)
        return _delivery(row, parent)

    async def _with_card(self, delivery: Delivery, key: str) -> Delivery:
        query = sa.select(messages, health.c.error).join(
            health, health.c.name == messages.c.channel
        )
        rows = await self._sql.rows(query.where(messages.c.key == key).order_by(messages.c.id))
        in_chat = [row for row in rows if not is_sink(row.channel)]
        for row in in_chat:
            if row.ref:
                return replace(delivery, card=(row.channel, Posted(row.ref, row.thread)))
        return replace(delivery, card_is_coming=any(row.owed and not row.error for row in in_chat))

    async def backlog(self, channel: str) -> list[Delivery]:
        seen = messages.c.parent.is_(None) | messages.c.broadcast
        query = sa.select(messages).filter_by(channel=channel).where(_UNTRIED, seen)
        return [_delivery(row, None) for row in await self._sql.rows(query.order_by(messages.c.id))]

    async def move_to_thread(self, key: str, deliveries: Sequence[Delivery]) -> None:
        move = messages.update().where(messages.c.id == sa.bindparam("number"))
        move = move.values(parent=sa.func.coalesce(messages.c.parent, key), broadcast=False)
        await self._sql.execute(move, [{"number": each.id} for each in deliveries])

    async def save_delivery(
        self, delivery: Delivery, *, done: bool = False, rejected: str | None = None
    ) -> None:
        update = messages.update().filter_by(id=delivery.id)
        update = update.values(in_doubt_since=delivery.in_doubt_since)
        if done:
            update = update.values(
                **(to_stored(delivery.posted) if delivery.posted else {}),
                rejected=rejected,
                urgent=False,
                # It may have been revised while it was being sent.
                owed=messages.c.revision != delivery.revision,
            )
        await self._sql.changed(update)

    async def send_again(self, number: int, now: datetime) -> Posted | None:
        if (row := await self._sql.row(sa.select(messages).filter_by(id=number))) is None:
            return None
        if not row.owed:
            again = messages.update().filter_by(id=number).values(owed=True, since=now)
            self._sql.made_work |= await self._sql.changed(again)
        return _delivery(row, None).posted

    async def cards_in_thread(self, channel: str, thread: str) -> list[int]:
        query = sa.select(messages.c.card_of).filter_by(channel=channel, thread=thread)
        return sorted(row.card_of for row in await self._sql.rows(query) if row.card_of)

    async def key_of_thread(self, channel: str, thread: str) -> str | None:
        query = sa.select(messages.c.key).filter_by(channel=channel, thread=thread, parent=None)
        key: str | None = await self._sql.value(query)
        return key

    async def channel_statuses(self) -> list[ChannelStatus]:
        return [
            from_stored(ChannelStatus, row._asdict()) for row in await self._sql.rows(_CHANNELS)
        ]

    async def due_channels(self, now: datetime) -> list[str]:
        has_unsent = sa.exists().where(_UNSENT, messages.c.channel == health.c.name)
        free = health.c.not_before.is_(None) | (health.c.not_before <= now)
        return [row.name for row in await self._sql.rows(sa.select(health).where(has_unsent, free))]

    async def remove_channel(self, channel: str) -> None:
        await self._sql.changed(messages.delete().filter_by(channel=channel))
        for table in (health, leases):
            await self._sql.changed(table.delete().filter_by(name=channel))

    async def reset_channel(self, channel: str) -> None:
        update = health.update().filter_by(name=channel)
        await self._sql.changed(update.values(failures=0, error=None, not_before=None))

    async def defer_channel(self, channel: str, error: str, until: datetime) -> None:
        update = health.update().filter_by(name=channel)
        await self._sql.changed(
            update.values(failures=health.c.failures + 1, error=error, not_before=until)
        )
