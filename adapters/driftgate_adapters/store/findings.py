"""Queries for findings."""

from collections import Counter
from collections.abc import AsyncIterator, Collection, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from driftgate_adapters.store.forms import stored
from driftgate_adapters.store.queries import Queries, Row, batches
from driftgate_adapters.store.tables import findings, suppressions
from driftgate_adapters.store.tables import targets as statuses
from driftgate_core.model.edit import Edit
from driftgate_core.model.finding import Finding, FindingState
from driftgate_core.model.plan import Cause
from driftgate_core.model.report import DriftRecord
from driftgate_core.model.symptom import Kind

# A literal, because SQLite uses a partial index only when it can see the value.
OPEN = findings.c.state == sa.literal_column(f"'{FindingState.OPEN}'")
_NOT_DRIFT = [each for each in Kind if each is not Kind.DRIFT]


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


class Findings(Queries):
    async def _findings(
        self, *where: sa.ColumnElement[bool], offset: int = 0, limit: int | None = None
    ) -> list[Finding]:
        query = sa.select(findings).where(*where).order_by(findings.c.id)
        rows = await self._sql.rows(query.offset(offset).limit(limit))
        return [
            stored(Finding).validate_python({**row.body, "id": row.id, "target": row.target})
            for row in rows
        ]

    async def get(self, number: int) -> Finding | None:
        return next(iter(await self._findings(findings.c.id == number)), None)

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
            newest = sa.select(sa.func.max(findings.c.id)).where(findings.c.address.in_(batch))
            newest = newest.group_by(findings.c.address).correlate(None)
            found |= {
                finding.address: finding
                for finding in await self._findings(findings.c.id.in_(newest))
            }
        return found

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

    async def without_card(self, targets: Collection[str] | None) -> list[Finding]:
        return await self._findings(findings.c.card.is_(None), OPEN, _on(targets))

    async def on_card(self, card: str) -> list[Finding]:
        return await self._findings(findings.c.card == card)

    async def changed_since(
        self, targets: Collection[str], moment: datetime, kinds: Collection[Kind]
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
            for row in await self._sql.rows(query):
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
            await self._sql.execute(findings.insert(), list(map(_columns, new)))
            self._sql.made_work = True

    async def save(self, changed: Sequence[Finding], /) -> None:
        if changed:
            await self._sql.execute(
                findings.update().where(findings.c.id == sa.bindparam("number")),
                [{"number": each.id, **_columns(each)} for each in changed],
            )
