"""The messages each channel is owed, and how each channel is doing."""

import secrets
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime

import sqlalchemy as sa
from pydantic import TypeAdapter

from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import channels as health
from driftgate_adapters.store.tables import messages
from driftgate_core.messages.message import Message
from driftgate_core.messages.outgoing import ChannelStatus, Delivery, Outgoing, Posted

_MESSAGE = TypeAdapter(Message)
_OWED = messages.c.owed == sa.true()


def _free(now: datetime) -> sa.ColumnElement[bool]:
    return health.c.not_before.is_(None) | (health.c.not_before <= now)


class Outbox(Queries):
    async def send(self, channels: Sequence[str], outgoing: Outgoing) -> None:
        body = _MESSAGE.dump_python(outgoing.message, mode="json")
        for channel in channels:
            same = sa.select(messages).filter_by(channel=channel, key=outgoing.key)
            known = await self.row(same) if outgoing.key else None
            if known is None:
                await self._add(channel, outgoing, body)
            elif known.body != body:
                edit = messages.update().filter_by(id=known.id)
                await self.changed(
                    edit.values(
                        body=body, card_of=outgoing.card_of, revision=known.revision + 1, owed=True
                    )
                )
            self.made_work = True

    async def _add(self, channel: str, outgoing: Outgoing, body: object) -> None:
        if not await self.row(sa.select(health).filter_by(name=channel)):
            await self.changed(health.insert().values(name=channel, failures=0))
        await self.changed(
            messages.insert().values(
                channel=channel,
                key=outgoing.key,
                parent=outgoing.parent,
                broadcast=outgoing.broadcast,
                card_of=outgoing.card_of,
                nonce=secrets.token_hex(12),
                body=body,
                revision=1,
                owed=True,
            )
        )

    async def next_delivery(self, channel: str) -> Delivery | None:
        owed = sa.select(messages).where(_OWED, messages.c.channel == channel)
        row = await self.row(owed.order_by(messages.c.id).limit(1))
        if row is None:
            return None
        thread = None
        if row.parent:
            parent = sa.select(messages.c.thread).filter_by(channel=channel, key=row.parent)
            thread = await self.connection.scalar(parent)
        return Delivery(
            id=row.id,
            channel=channel,
            message=_MESSAGE.validate_python(row.body),
            key=row.key,
            card_of=row.card_of,
            revision=row.revision,
            nonce=row.nonce,
            broadcast=row.broadcast,
            thread=thread,
            posted=Posted(row.ref, row.thread) if row.ref else None,
            in_doubt_since=row.in_doubt_since,
        )

    async def save_delivery(
        self, delivery: Delivery, *, done: bool = False, rejected: str | None = None
    ) -> None:
        update = messages.update().filter_by(id=delivery.id)
        update = update.values(in_doubt_since=delivery.in_doubt_since)
        if done:
            update = update.values(
                **(asdict(delivery.posted) if delivery.posted else {}),
                rejected=rejected,
                # It may have been revised while it was being sent.
                owed=messages.c.revision != delivery.revision,
            )
        await self.changed(update)

    async def cards_in(self, channel: str, thread: str) -> list[int]:
        query = sa.select(messages.c.card_of).filter_by(channel=channel, thread=thread)
        return sorted(row.card_of for row in await self.rows(query) if row.card_of)

    async def channels(self) -> list[ChannelStatus]:
        async def tally(condition: sa.ColumnElement[bool]) -> dict[str, int]:
            query = sa.select(messages.c.channel, sa.func.count()).where(condition)
            return {row[0]: row[1] for row in await self.rows(query.group_by(messages.c.channel))}

        waiting, rejected = await tally(_OWED), await tally(messages.c.rejected > "")
        return [
            ChannelStatus(
                waiting=waiting.get(row.name, 0),
                rejected=rejected.get(row.name, 0),
                **row._asdict(),
            )
            for row in await self.rows(sa.select(health).order_by(health.c.name))
        ]

    async def owed_channels(self, now: datetime) -> list[str]:
        owed = sa.exists().where(_OWED, messages.c.channel == health.c.name)
        return [row.name for row in await self.rows(sa.select(health).where(owed, _free(now)))]

    async def claim_channel(self, channel: str, now: datetime, until: datetime) -> bool:
        claim = health.update().filter_by(name=channel).where(_free(now))
        return await self.changed(claim.values(not_before=until))

    async def forget_channel(self, channel: str) -> None:
        await self.changed(messages.delete().filter_by(channel=channel))
        await self.changed(health.delete().filter_by(name=channel))

    async def release_channel(self, channel: str) -> None:
        update = health.update().filter_by(name=channel)
        await self.changed(update.values(failures=0, error=None, not_before=None))

    async def defer_channel(self, channel: str, error: str, until: datetime) -> None:
        update = health.update().filter_by(name=channel)
        await self.changed(
            update.values(failures=health.c.failures + 1, error=error, not_before=until)
        )
