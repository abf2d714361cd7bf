"""Proposals, and the track record that their runs add up to."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from driftgate_adapters.store.forms import stored
from driftgate_adapters.store.queries import Queries
from driftgate_adapters.store.tables import known_targets, leases, proposals
from driftgate_core.model.autonomy import Record
from driftgate_core.model.plan import Plan
from driftgate_core.model.proposal import WAITING, Proposal, ProposalSummary, State

_NOT_VERIFIED = (State.FAILED, State.UNVERIFIED, State.INTERRUPTED)
# These have columns instead, so that a rename needn't rewrite each body.
_NOT_IN_THE_BODY = {"id", "plan", "target", "environment"}


def _proposal_columns(proposal: Proposal) -> dict[str, Any]:
    return {
        "target": proposal.target,
        "environment": proposal.environment,
        "state": proposal.state,
        "holds": proposal.target if proposal.holds_target else None,
        "worker": proposal.worker,
        "expires_at": proposal.expires_at,
        "remind_at": proposal.remind_at,
        "routine": proposal.routine,
        "version": proposal.plan.version,
        "created_at": proposal.created_at,
        "wave": proposal.wave,
        "unattended": bool(proposal.votes) and not proposal.by_people,
        "started_at": proposal.receipt and proposal.receipt.started_at,
        "waited": proposal.waited,
        "body": stored(Proposal).dump_python(proposal, mode="json", exclude=_NOT_IN_THE_BODY),
    }


class Proposals(Queries):
    async def _proposals(self, *where: sa.ColumnElement[bool]) -> list[Proposal]:
        rows = await self._sql.rows(sa.select(proposals).where(*where).order_by(proposals.c.id))
        return [
            stored(Proposal).validate_python(
                row.body | {key: getattr(row, key) for key in _NOT_IN_THE_BODY}
            )
            for row in rows
        ]

    async def get(self, number: int) -> Proposal | None:
        return next(iter(await self._proposals(proposals.c.id == number)), None)

    async def in_state(
        self, *states: State, targets: Collection[str] | None = None
    ) -> list[Proposal]:
        on_targets = sa.true() if targets is None else proposals.c.target.in_(list(targets))
        return await self._proposals(proposals.c.state.in_(states), on_targets)

    async def overdue(self, now: datetime) -> list[Proposal]:
        alive = sa.exists().where(
            leases.c.name == proposals.c.target,
            leases.c.worker == proposals.c.worker,
            leases.c.until > now,
        )
        expired = proposals.c.state.in_(WAITING) & (proposals.c.expires_at <= now)
        remind = (proposals.c.state == State.PENDING) & (proposals.c.remind_at <= now)
        # A run that only waits holds nothing, and any worker can go on with it.
        abandoned = (proposals.c.state == State.RUNNING) & proposals.c.holds.is_not(None) & ~alive
        return await self._proposals(expired | remind | abandoned)

    async def latest(self, targets: Collection[str], *states: State) -> list[Proposal]:
        newest = sa.select(sa.func.max(proposals.c.id)).where(proposals.c.target.in_(list(targets)))
        newest = newest.group_by(proposals.c.target).correlate(None)
        return await self._proposals(proposals.c.id.in_(newest), proposals.c.state.in_(states))

    async def locking(self, targets: Collection[str]) -> list[Proposal]:
        held = proposals.c.holds
        query = sa.select(held, known_targets.c.successors).where(held.is_not(None))
        rows = await self._sql.rows(query.outerjoin(known_targets, known_targets.c.name == held))
        asked = set(targets)
        names = [
            name for name, successors in rows if not asked.isdisjoint([name, *(successors or ())])
        ]
        return await self._proposals(held.in_(names)) if names else []

    async def add(self, proposal: Proposal) -> Proposal:
        plan = stored(Proposal).dump_python(proposal, mode="json", include={"plan"})["plan"]
        # People type these numbers, and PostgreSQL's sequences skip some after a crash.
        number = (await self._sql.value(sa.select(sa.func.max(proposals.c.id))) or 0) + 1
        await self._sql.changed(
            proposals.insert().values(id=number, plan=plan, **_proposal_columns(proposal))
        )
        return replace(proposal, id=number)

    async def save(self, proposal: Proposal, was: State) -> None:
        update = proposals.update().where(proposals.c.id == proposal.id, proposals.c.state == was)
        if not await self._sql.changed(update.values(**_proposal_columns(proposal))):
            raise RuntimeError(f"proposal {proposal.id} is no longer {was}")
        self._sql.made_work |= proposal.state is not was

    async def save_policy_results(self, proposal: Proposal) -> None:
        row = proposals.c.id == proposal.id
        plan = await self._sql.value(sa.select(proposals.c.plan).where(row))
        results = stored(Plan).dump_python(proposal.plan, mode="json", include={"policies"})
        await self._sql.changed(proposals.update().where(row).values(plan=plan | results))

    async def started_since(self, targets: Collection[str], moment: datetime) -> list[Proposal]:
        ran = proposals.c.state.not_in([State.NOOP, State.SUPERSEDED])
        return await self._proposals(
            proposals.c.target.in_(list(targets)), proposals.c.started_at >= moment, ran
        )

    async def _summaries(self, *where: sa.ColumnElement[bool]) -> list[ProposalSummary]:
        c = proposals.c
        rows = await self._sql.rows(
            sa.select(c.id, c.target, c.state, c.wave).where(*where).order_by(c.id)
        )
        return [ProposalSummary(row.id, row.target, State(row.state), row.wave) for row in rows]

    async def fixes_since(
        self, targets: Collection[str], moment: datetime
    ) -> list[ProposalSummary]:
        c = proposals.c
        return await self._summaries(
            c.created_at >= moment, c.routine == "fix", c.target.in_(list(targets))
        )

    async def in_wave(self, first: int) -> list[ProposalSummary]:
        return await self._summaries(proposals.c.wave == first)

    async def track_records(
        self, targets: Collection[str], routine: str | None = None
    ) -> list[Record]:
        c = proposals.c
        query = sa.select(c.id, c.target, c.routine, c.version, c.state, c.unattended)
        query = query.where(
            c.target.in_(list(targets)), c.state.in_([State.VERIFIED, *_NOT_VERIFIED])
        )
        found: dict[tuple[str, str], Record] = {}
        for row in await self._sql.rows(
            (query.filter_by(routine=routine) if routine else query).order_by(c.started_at, c.id)
        ):
            key = (row.target, row.routine)
            record = replace(found.get(key) or Record(*key), latest=row.id)
            if row.state != State.VERIFIED:
                record = replace(record, suspended_by=row.id)
            elif not row.unattended:
                record = record.with_verified(row.version)
            found[key] = record
        return list(found.values())
