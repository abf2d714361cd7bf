"""Proposals, findings and the status of targets."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from driftgate_adapters.store.queries import Queries, Row
from driftgate_adapters.store.tables import findings, installation, proposals
from driftgate_adapters.store.tables import targets as statuses
from driftgate_core.model.finding import Finding, FindingState
from driftgate_core.model.proposal import WAITING, Proposal, State
from driftgate_core.model.symptom import Symptom
from driftgate_core.model.target import TargetStatus

# The fields of these types are the stored format: add ones with defaults, or migrate.
_PROPOSAL = TypeAdapter(Proposal)
_FINDING = TypeAdapter(Finding)
_STATUS = TypeAdapter(TargetStatus)
# A literal, because SQLite uses a partial index only when it can see the value.
_OPEN = findings.c.state == sa.literal_column(f"'{FindingState.OPEN}'")


def _proposal_columns(proposal: Proposal) -> dict[str, Any]:
    return {
        "target": proposal.target,
        "state": proposal.state,
        "holds": proposal.target if proposal.holds_target else None,
        "worker": proposal.worker,
        "expires_at": proposal.expires_at,
        "remind_at": proposal.remind_at,
        "body": _PROPOSAL.dump_python(proposal, mode="json", exclude={"id", "plan"}),
    }


def _finding_columns(finding: Finding) -> dict[str, Any]:
    return {
        "target": finding.target,
        "address": finding.address,
        "state": finding.state,
        "is_symptom": isinstance(finding.subject, Symptom),
        "body": _FINDING.dump_python(finding, mode="json", exclude={"id"}),
    }


def _finding(row: Row) -> Finding:
    return _FINDING.validate_python({**row.body, "id": row.id})


class Records(Queries):
    async def _proposals(self, *where: sa.ColumnElement[bool]) -> list[Proposal]:
        rows = await self.rows(sa.select(proposals).where(*where).order_by(proposals.c.id))
        return [
            _PROPOSAL.validate_python({**row.body, "id": row.id, "plan": row.plan}) for row in rows
        ]

    async def proposal(self, number: int) -> Proposal | None:
        return next(iter(await self._proposals(proposals.c.id == number)), None)

    async def proposals(
        self, *states: State, targets: Collection[str] | None = None
    ) -> list[Proposal]:
        on_targets = sa.true() if targets is None else proposals.c.target.in_(list(targets))
        return await self._proposals(proposals.c.state.in_(states), on_targets)

    async def overdue(self, now: datetime) -> list[Proposal]:
        alive = sa.exists().where(
            statuses.c.name == proposals.c.target,
            statuses.c.worker == proposals.c.worker,
            statuses.c.lease_until > now,
        )
        expired = proposals.c.state.in_(WAITING) & (proposals.c.expires_at <= now)
        remind = (proposals.c.state == State.PENDING) & (proposals.c.remind_at <= now)
        abandoned = (proposals.c.state == State.RUNNING) & ~alive
        return await self._proposals(expired | remind | abandoned)

    async def latest(self, targets: Collection[str], *states: State) -> list[Proposal]:
        newest = sa.select(sa.func.max(proposals.c.id)).where(proposals.c.target.in_(list(targets)))
        newest = newest.group_by(proposals.c.target).correlate(None)
        return await self._proposals(proposals.c.id.in_(newest), proposals.c.state.in_(states))

    async def holders(self, targets: Collection[str]) -> list[Proposal]:
        return await self._proposals(proposals.c.holds.in_(list(targets)))

    async def add_proposal(self, proposal: Proposal) -> Proposal:
        plan = _PROPOSAL.dump_python(proposal, mode="json", include={"plan"})["plan"]
        insert = proposals.insert().values(plan=plan, **_proposal_columns(proposal))
        (row,) = await self.rows(insert.returning(proposals.c.id))
        return replace(proposal, id=row.id)

    async def save_proposal(self, proposal: Proposal, was: State) -> None:
        update = proposals.update().where(proposals.c.id == proposal.id, proposals.c.state == was)
        if not await self.changed(update.values(**_proposal_columns(proposal))):
            raise RuntimeError(f"proposal {proposal.id} is no longer {was}")
        self.made_work |= proposal.state is not was

    async def finding(self, number: int) -> Finding | None:
        row = await self.row(sa.select(findings).where(findings.c.id == number))
        return _finding(row) if row else None

    async def open_findings(
        self,
        targets: Collection[str],
        offset: int = 0,
        limit: int | None = None,
        symptoms_only: bool = False,
    ) -> list[Finding]:
        query = sa.select(findings).where(_OPEN, findings.c.target.in_(list(targets)))
        if symptoms_only:
            query = query.filter_by(is_symptom=True)
        rows = await self.rows(query.order_by(findings.c.id).offset(offset).limit(limit))
        return [_finding(row) for row in rows]

    async def count_findings(self) -> dict[str, int]:
        query = sa.select(findings.c.target, sa.func.count()).where(_OPEN)
        return {row[0]: row[1] for row in await self.rows(query.group_by(findings.c.target))}

    async def add_findings(self, new: Sequence[Finding], /) -> None:
        if new:
            await self.connection.execute(findings.insert(), list(map(_finding_columns, new)))

    async def save_findings(self, changed: Sequence[Finding], /) -> None:
        if changed:
            await self.connection.execute(
                findings.update().where(findings.c.id == sa.bindparam("number")),
                [{"number": each.id, **_finding_columns(each)} for each in changed],
            )

    async def status(self, target: str) -> TargetStatus:
        row = await self.row(sa.select(statuses).where(statuses.c.name == target))
        return _STATUS.validate_python(row._asdict()) if row else TargetStatus(target)

    async def statuses(self) -> dict[str, TargetStatus]:
        rows = await self.rows(sa.select(statuses))
        return {row.name: _STATUS.validate_python(row._asdict()) for row in rows}

    async def save_status(self, status: TargetStatus) -> None:
        values = asdict(status)
        if not await self.changed(statuses.update().filter_by(name=status.name).values(values)):
            await self.changed(statuses.insert().values(values))

    async def digest_key(self) -> bytes:
        (row,) = await self.rows(sa.select(installation.c.digest_key))
        return bytes.fromhex(row.digest_key)

    async def server_seen(self) -> datetime | None:
        seen: datetime | None = await self.connection.scalar(sa.select(installation.c.server_seen))
        return seen

    async def mark_server(self, now: datetime | None) -> None:
        await self.changed(installation.update().values(server_seen=now))
