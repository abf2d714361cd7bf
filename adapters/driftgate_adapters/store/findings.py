"""Queries for findings."""

import uuid
from collections import Counter
from collections.abc import AsyncIterator, Collection, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from driftgate_adapters.store.forms import stored
from driftgate_adapters.store.memos import Memos
from driftgate_adapters.store.queries import Queries, Row, batches
from driftgate_adapters.store.tables import findings, suppressions
from driftgate_adapters.store.tables import targets as statuses
from driftgate_core.model.edit import Edit
from driftgate_core.model.finding import CardUse, Finding, FindingState
from driftgate_core.model.memo import Memo
from driftgate_core.model.plan import Cause
from driftgate_core.model.report import DriftRecord
from driftgate_core.model.symptom import Kind
from driftgate_core.steps import in_steps

# A literal, because SQLite uses a partial index only when it can see the value.
OPEN = findings.c.state == sa.literal_column(f"'{FindingState.OPEN}'")
_NOT_DRIFT = [each for each in Kind if each is not Kind.DRIFT]
_HAS_A_CARD = sa.and_(findings.c.kind.in_(_NOT_DRIFT), findings.c.card.is_not(None))
# The name that the marks are stored under, among the memos. No target can have it.
_STALE_CARDS = "stale cards"

# Drift has no card, so that indexed column marks the drift that is in a fight instead.
_IN_A_FIGHT = "in a fight"


def _card(finding: Finding) -> str | None:
    if finding.kind is not Kind.DRIFT:
        return finding.card
    return _IN_A_FIGHT if finding.fought_by else ""


def _columns(finding: Finding) -> dict[str, Any]:
    return {
        "target": finding.target,
        "address": finding.address,
        "kind": finding.kind,
        "likeness": finding.subject.match_key,
        "state": finding.state,
        "card": _card(finding),
        "attended": bool(finding.owner or finding.notes),
        "touched_at": finding.resolved_at or finding.opened_at,
        "body": stored(Finding).dump_python(finding, mode="json", exclude={"id", "target"}),
    }


def _drift_record(row: Row) -> DriftRecord:
    """Pick from the body, since most of the time to load a whole finding goes to its diffs."""
    body, change = row.body, row.body["subject"]
    resolved_at = body.get("resolved_at")
    return DriftRecord(
        row.target,
        change["address"],
        datetime.fromisoformat(body["opened_at"]),
        datetime.fromisoformat(resolved_at) if resolved_at else None,
        bool(change.get("weakens")),
        Cause(change["cause"]),
        tuple(stored(Edit).validate_python(edit) for edit in body.get("changed_by", ())),
    )


def _on(targets: Collection[str] | None) -> sa.ColumnElement[bool]:
    return sa.true() if targets is None else findings.c.target.in_(list(targets))


def _newest(*where: sa.ColumnElement[bool], per: Sequence[Any]) -> sa.ColumnElement[bool]:
    """Select the newest finding in each group."""
    numbers = sa.select(sa.func.max(findings.c.id)).where(*where).group_by(*per)
    return findings.c.id.in_(numbers.correlate(None))


class Findings(Queries):
    async def _findings(
        self, *where: sa.ColumnElement[bool], offset: int = 0, limit: int | None = None
    ) -> list[Finding]:
        query = sa.select(findings).where(*where).order_by(findings.c.id)
        rows = await self._sql.rows(query.offset(offset).limit(limit))
        return [
            stored(Finding).validate_python({**row.body, "id": row.id, "target": row.target})
            async for row in in_steps(rows)
        ]

    async def get(self, number: int) -> Finding | None:
        return next(iter(await self._findings(findings.c.id == number)), None)

    async def numbered(self, numbers: Collection[int]) -> list[Finding]:
        found = []
        for batch in batches(sorted(numbers)):
            found += await self._findings(findings.c.id.in_(batch))
        return found

    async def open(
        self,
        targets: Collection[str] | None,
        offset: int = 0,
        limit: int | None = None,
        kinds: Collection[Kind] = tuple(Kind),
    ) -> list[Finding]:
        of_kinds = findings.c.kind.in_(list(kinds))
        return await self._findings(OPEN, _on(targets), of_kinds, offset=offset, limit=limit)

    async def latest_alerts(self, addresses: Collection[str]) -> dict[str, Finding]:
        found: dict[str, Finding] = {}
        for batch in batches(addresses):
            newest = _newest(findings.c.address.in_(batch), per=[findings.c.address])
            found |= {finding.address: finding for finding in await self._findings(newest)}
        return found

    async def alert_addresses(self, resolved_since: datetime) -> set[str]:
        c = findings.c
        alerts = sa.select(c.address).where(c.kind == Kind.ALERT)
        either = sa.union(alerts.where(OPEN), alerts.where(c.touched_at >= resolved_since))
        return set((await self._sql.execute(either)).scalars().all())

    async def unsuppressed_among(self, numbers: Collection[int]) -> set[int]:
        c = findings.c
        suppressed = sa.exists().where(
            suppressions.c.target == c.target, suppressions.c.address == c.address
        )
        found = set[int]()
        for batch in batches(numbers):
            query = sa.select(c.id).where(c.id.in_(batch), OPEN, ~suppressed)
            found |= {row.id for row in await self._sql.rows(query)}
        return found

    async def in_fights(self) -> list[Finding]:
        marked = await self.on_card(_IN_A_FIGHT)
        return [finding for finding in marked if finding.state is FindingState.OPEN]

    async def without_card(self, numbers: Collection[int] | None = None) -> list[Finding]:
        if numbers is None:
            return await self._findings(findings.c.card.is_(None), OPEN)
        found = await self.numbered(numbers)
        return [each for each in found if each.card is None and each.state is FindingState.OPEN]

    async def targets_without_card(self) -> set[str]:
        query = sa.select(findings.c.target).where(findings.c.card.is_(None), OPEN).distinct()
        return set((await self._sql.execute(query)).scalars().all())

    async def on_card(self, card: str) -> list[Finding]:
        return await self._findings(findings.c.card == card)

    async def newest_on_card(self, card: str, since: datetime | None = None) -> list[Finding]:
        c = findings.c
        recent = c.touched_at >= since if since else sa.true()
        return await self._findings(_newest(c.card == card, recent, per=[c.target, c.address]))

    async def count_on_card(self, card: str) -> int:
        c = findings.c
        shown = sa.select(c.target, c.address).where(c.card == card).distinct().subquery()
        return int(await self._sql.value(sa.select(sa.func.count()).select_from(shown)))

    async def card_uses(self, since: datetime) -> list[CardUse]:
        c, count, last = findings.c, sa.func.count, sa.func.max
        query = sa.select(c.card, last(c.id), count(), count().filter(OPEN), last(c.touched_at))
        rows = await self._sql.rows(
            query.where(c.touched_at >= since, _HAS_A_CARD).group_by(c.card)
        )
        newest = {each.id: each for each in await self.numbered([row[1] for row in rows])}
        return [CardUse(card, newest[number], *figures) for card, number, *figures in rows]

    async def newest_by_name(self, targets: Collection[str], since: datetime) -> list[Finding]:
        c = findings.c
        # Many alerts have one name, which is their likeness. Other names have one address each.
        name = sa.case((c.kind == Kind.ALERT, c.likeness), else_=c.address)
        recent = (c.touched_at >= since, _HAS_A_CARD, _on(targets))
        return await self._findings(_newest(*recent, per=[c.target, c.card, name]))

    async def last_resolved(self, addresses: Collection[str], since: datetime) -> list[Finding]:
        c = findings.c
        recent = (c.address.in_(list(addresses)), c.touched_at >= since, _HAS_A_CARD, ~OPEN)
        return await self._findings(_newest(*recent, per=[c.target, c.address]))

    async def stale_cards(self) -> dict[str, str]:
        marks = await Memos(self._sql).of_target(_STALE_CARDS)
        return {card: memo.data["mark"] for card, memo in marks.items()}

    async def mark_stale(self, card: str) -> None:
        await Memos(self._sql).save(_STALE_CARDS, {card: Memo({"mark": uuid.uuid4().hex})})
        self._sql.made_work = True

    async def unmark_stale(self, card: str) -> None:
        await Memos(self._sql).save(_STALE_CARDS, {card: None})

    async def changed_since(
        self, targets: Collection[str] | None, moment: datetime, kinds: Collection[Kind]
    ) -> list[Finding]:
        return await self._findings(
            findings.c.touched_at >= moment, findings.c.kind.in_(list(kinds)), _on(targets)
        )

    async def drift_records(
        self, targets: Collection[str], moment: datetime
    ) -> AsyncIterator[DriftRecord]:
        c = findings.c
        drift = sa.select(c.id).where(c.kind == Kind.DRIFT, _on(targets))
        # Each half has its own index, which an OR might not use.
        either = sa.union(drift.where(OPEN), drift.where(c.touched_at >= moment))
        numbers = sorted((await self._sql.execute(either)).scalars().all())
        for batch in batches(numbers):
            query = sa.select(c.target, c.body).where(c.id.in_(batch)).order_by(c.id)
            async for row in in_steps(await self._sql.rows(query)):
                yield _drift_record(row)

    async def most_targets_with(self, likenesses: Collection[str]) -> int:
        most = 0
        for batch in batches(likenesses):
            query = sa.select(sa.func.count(findings.c.target.distinct()))
            query = query.where(OPEN, findings.c.likeness.in_(batch)).group_by(findings.c.likeness)
            most = max([most, *(row[0] for row in await self._sql.rows(query))])
        return most

    async def count_open(self, targets: Collection[str] | None = None) -> Counter[str]:
        """Count open findings by target. For drift, index ranges are twice as fast as grouping."""
        c, counts = findings.c, Counter[str]()
        if targets is not None:
            query = sa.select(c.target, sa.func.count()).where(OPEN, _on(targets))
            return Counter(
                {row[0]: row[1] for row in await self._sql.rows(query.group_by(c.target))}
            )
        drift = sa.select(sa.func.count()).where(
            OPEN, c.kind == Kind.DRIFT, c.target == statuses.c.name
        )
        others = sa.select(c.target, sa.func.count()).where(OPEN, c.kind.in_(_NOT_DRIFT))
        scanned = sa.select(statuses.c.name, drift.scalar_subquery())
        for name, number in await self._sql.rows(scanned.union_all(others.group_by(c.target))):
            counts[name] += number
        return counts

    async def add(self, new: Sequence[Finding], /) -> None:
        if new:
            await self._sql.insert(findings, [_columns(each) async for each in in_steps(new)])
            self._sql.made_work = True

    async def save(self, changed: Sequence[Finding], /) -> None:
        if changed:
            await self._sql.execute(
                findings.update().where(findings.c.id == sa.bindparam("number")),
                [{"number": each.id, **_columns(each)} async for each in in_steps(changed)],
            )
