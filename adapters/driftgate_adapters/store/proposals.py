"""Proposals, and the track record that their runs add up to."""

import json
from collections.abc import AsyncIterator, Collection
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from driftgate_adapters.store.forms import stored
from driftgate_adapters.store.queries import Queries, Row
from driftgate_adapters.store.tables import known_targets, leases, proposals, track_records
from driftgate_core.model.autonomy import Record
from driftgate_core.model.plan import Action, Change, Plan, tally_of
from driftgate_core.model.proposal import WAITING, Outline, Proposal, ProposalSummary, State
from driftgate_core.steps import in_steps

_NOT_VERIFIED = (State.FAILED, State.UNVERIFIED, State.INTERRUPTED)
# These have columns instead, so that a rename needn't rewrite each body.
_NOT_IN_THE_BODY = {"id", "plan", "target", "environment"}
# The lists in a plan that can be long, and how many of their changes are handled at once.
_LISTS, _AT_ONCE = ("changes", "side_effects"), 100
_RUNS_AT_ONCE, _COUNTED_AT_ONCE = 50, 500

UNCOUNTED = proposals.c.state.in_([State.VERIFIED, *_NOT_VERIFIED]) & ~proposals.c.counted
_RUNS = (
    sa.select(*proposals.c["id", "target", "routine", "version", "state", "unattended"])
    .where(UNCOUNTED)
    .order_by(proposals.c.started_at, proposals.c.id)
)
_BUT_THE_PLAN = sa.select(*proposals.c["id", "target", "environment", "body"]).order_by(
    proposals.c.id
)
# As text, or all the plans in a result would be parsed at once.
_WHOLE = _BUT_THE_PLAN.add_columns(sa.cast(proposals.c.plan, sa.Text).label("plan"))
_OUTLINED = _BUT_THE_PLAN.add_columns(
    sa.cast(sa.func.coalesce(proposals.c.outline, proposals.c.plan), sa.Text).label("plan")
)


def _beginning(plan: Plan) -> Plan:
    return replace(plan, changes=plan.changes[:_AT_ONCE], side_effects=plan.side_effects[:_AT_ONCE])


async def _plan_json(plan: Plan) -> dict[str, Any]:
    body: dict[str, Any] = stored(Plan).dump_python(_beginning(plan), mode="json")
    for key in _LISTS:
        rest = getattr(plan, key)[_AT_ONCE:]
        body[key] += [
            stored(Change).dump_python(each, mode="json") async for each in in_steps(rest)
        ]
    return body


def _outline(plan: Plan) -> dict[str, Any] | None:
    if all(len(getattr(plan, key)) <= _AT_ONCE for key in _LISTS):
        return None
    tally = [(*kind, number) for kind, number in tally_of(plan.changes).items()]
    return {**stored(Plan).dump_python(_beginning(plan), mode="json"), "tally": tally}


async def _proposal(row: Row, plan: dict[str, Any]) -> Proposal:
    """Build a proposal, and the rest of a long plan in steps."""
    lists = {key: plan.get(key, []) for key in _LISTS}
    beginning = plan | {key: changes[:_AT_ONCE] for key, changes in lists.items()}
    columns = {"id": row.id, "target": row.target, "environment": row.environment}
    proposal = stored(Proposal).validate_python(row.body | columns | {"plan": beginning})
    whole: dict[str, Any] = {}
    for key, changes in lists.items():
        if rest := changes[_AT_ONCE:]:
            built = [stored(Change).validate_python(each) async for each in in_steps(rest)]
            whole[key] = (*getattr(proposal.plan, key), *built)
    return replace(proposal, plan=replace(proposal.plan, **whole)) if whole else proposal


def _record(row: Row) -> Record:
    verified = sum(row.versions.values())
    return Record(row.target, row.routine, row.latest, verified, row.suspended_by, row.versions)


def _declined_on(targets: Collection[str]) -> sa.ColumnElement[bool]:
    return (proposals.c.state == State.DECLINED) & proposals.c.target.in_(list(targets))


def _started_since(targets: Collection[str], moment: datetime) -> sa.ColumnElement[bool]:
    c = proposals.c
    ran = c.state.not_in([State.NOOP, State.SUPERSEDED])
    return c.target.in_(list(targets)) & (c.started_at >= moment) & ran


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
        rows = await self._sql.rows(_WHOLE.where(*where))
        return [await _proposal(row, json.loads(row.plan)) async for row in in_steps(rows)]

    async def get(self, number: int) -> Proposal | None:
        return next(iter(await self._proposals(proposals.c.id == number)), None)

    async def in_state(
        self, *states: State, targets: Collection[str] | None = None
    ) -> list[Proposal]:
        on_targets = sa.true() if targets is None else proposals.c.target.in_(list(targets))
        return await self._proposals(proposals.c.state.in_(states), on_targets)

    async def outlines(self, *states: State, targets: Collection[str]) -> list[Outline]:
        c, found = proposals.c, []
        query = _OUTLINED.where(c.state.in_(states), c.target.in_(list(targets)))
        async for row in in_steps(await self._sql.rows(query)):
            plan = json.loads(row.plan)
            is_whole = "tally" not in plan
            tally = {(Action(action), verb): n for action, verb, n in plan.pop("tally", ())}
            proposal = await _proposal(row, plan)
            found.append(Outline(proposal, tally, is_whole))
        return found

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
        # One look at the end of an index for each name. Grouping would read all their history.
        on_sqlite = self._sql.connection.dialect.name == "sqlite"
        each = sa.func.json_each if on_sqlite else sa.func.json_array_elements_text
        names = each(sa.literal(list(targets), sa.JSON)).table_valued("value")
        other = proposals.alias()
        newest = sa.select(other.c.id).where(other.c.target == names.c.value)
        newest = newest.order_by(other.c.id.desc()).limit(1).correlate(names)
        numbers = sa.select(newest.scalar_subquery()).select_from(names)
        # With the state in this query, SQLite would start from all the proposals in that state.
        rows = await self._sql.rows(
            sa.select(proposals.c.id, proposals.c.state).where(proposals.c.id.in_(numbers))
        )
        wanted = [row.id for row in rows if row.state in states]
        return await self._proposals(proposals.c.id.in_(wanted)) if wanted else []

    async def locking(self, targets: Collection[str]) -> list[Proposal]:
        return [proposal for proposal, _ in await self.locks(targets)]

    async def locks(self, targets: Collection[str]) -> list[tuple[Proposal, set[str]]]:
        held = proposals.c.holds
        # SQLite uses the index for a range, but not for IS NOT NULL.
        query = sa.select(proposals.c.id, held, known_targets.c.successors).where(held >= "")
        rows = await self._sql.rows(query.outerjoin(known_targets, known_targets.c.name == held))
        asked = set(targets)
        locked = {
            number: names
            for number, name, successors in rows
            if (names := asked & {name, *(successors or ())})
        }
        if not locked:
            return []
        holders = await self._proposals(proposals.c.id.in_(list(locked)), held >= "")
        return [(each, locked[each.id]) for each in holders]

    async def add(self, proposal: Proposal) -> Proposal:
        plan = {"plan": await _plan_json(proposal.plan), "outline": _outline(proposal.plan)}
        # People type these numbers, and PostgreSQL's sequences skip some after a crash.
        number = (await self._sql.value(sa.select(sa.func.max(proposals.c.id))) or 0) + 1
        await self._sql.changed(
            proposals.insert().values(id=number, **plan, **_proposal_columns(proposal))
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
        update = proposals.update().where(row)
        await self._sql.changed(update.values(plan=plan | results, outline=_outline(proposal.plan)))

    async def started_since(self, targets: Collection[str], moment: datetime) -> list[Proposal]:
        return await self._proposals(_started_since(targets, moment))

    def each_started_since(
        self, targets: Collection[str], moment: datetime
    ) -> AsyncIterator[Proposal]:
        return self._each(_started_since(targets, moment))

    async def any_declined(self, targets: Collection[str]) -> bool:
        one = sa.select(proposals.c.id).where(_declined_on(targets)).limit(1)
        return bool(await self._sql.row(one))

    def each_declined(
        self, targets: Collection[str], since: datetime, or_among: Collection[int]
    ) -> AsyncIterator[Proposal]:
        # Stored times are in UTC, so their text sorts as they do.
        ended = proposals.c.body["ended_at"].as_string()
        is_recent = ended.is_(None) | (ended >= f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%S}")
        return self._each(_declined_on(targets), is_recent | proposals.c.id.in_(list(or_among)))

    async def _each(self, *where: sa.ColumnElement[bool]) -> AsyncIterator[Proposal]:
        numbers = [each.id for each in await self._summaries(*where)]
        for start in range(0, len(numbers), _RUNS_AT_ONCE):
            batch = proposals.c.id.in_(numbers[start : start + _RUNS_AT_ONCE])
            async for row in in_steps(await self._sql.rows(_WHOLE.where(batch))):
                yield await _proposal(row, json.loads(row.plan))

    async def _summaries(self, *where: sa.ColumnElement[bool]) -> list[ProposalSummary]:
        c = proposals.c
        rows = await self._sql.rows(
            sa.select(c.id, c.target, c.state, c.wave).where(*where).order_by(c.id)
        )
        return [
            ProposalSummary(row.id, row.target, State(row.state), row.wave)
            async for row in in_steps(rows)
        ]

    async def fixes_since(
        self, targets: Collection[str], moment: datetime
    ) -> list[ProposalSummary]:
        c = proposals.c
        return await self._summaries(
            c.created_at >= moment, c.routine == "fix", c.target.in_(list(targets))
        )

    async def in_wave(self, first: int) -> list[ProposalSummary]:
        return await self._summaries(proposals.c.wave == first)

    async def reverts_on(self, target: str) -> dict[int, int]:
        query = sa.select(proposals.c.id, proposals.c.body)
        rows = await self._sql.rows(query.filter_by(target=target, routine="revert"))
        return {row.id: row.body["reverts"] for row in rows if row.body.get("reverts")}

    async def resumes_on(self, target: str) -> dict[int, int]:
        c, earlier = proposals.c, proposals.c.body["resumes"].as_integer()
        query = sa.select(c.id, earlier).where(c.target == target, c.routine != "fix")
        return {row[0]: row[1] for row in await self._sql.rows(query.where(earlier.is_not(None)))}

    async def _records(self, targets: Collection[str], runs: sa.Select[Any]) -> list[Record]:
        """Return the targets' stored records, with these runs added."""
        earlier = sa.select(track_records).where(track_records.c.target.in_(list(targets)))
        found = {(row.target, row.routine): _record(row) for row in await self._sql.rows(earlier)}
        async for row in in_steps(await self._sql.rows(runs)):
            key = (row.target, row.routine)
            record = replace(found.get(key) or Record(*key), latest=row.id)
            if row.state != State.VERIFIED:
                record = replace(record, suspended_by=row.id)
            elif not row.unattended:
                record = record.with_verified(row.version)
            found[key] = record
        return list(found.values())

    async def track_records(
        self, targets: Collection[str], routine: str | None = None
    ) -> list[Record]:
        runs = _RUNS.where(proposals.c.target.in_(list(targets)))
        found = await self._records(targets, runs.filter_by(routine=routine) if routine else runs)
        return [each for each in found if not routine or each.routine == routine]

    async def count_runs(self, before: datetime) -> int:
        runs = _RUNS.where(proposals.c.started_at < before).limit(_COUNTED_AT_ONCE)
        if not (rows := await self._sql.rows(runs)):
            return 0
        targets = {row.target for row in rows}
        records = await self._records(targets, runs)
        await self._sql.execute(track_records.delete().where(track_records.c.target.in_(targets)))
        await self._sql.insert(
            track_records,
            [{key: getattr(each, key) for key in track_records.c.keys()} for each in records],  # noqa: SIM118
        )
        counted = proposals.update().where(proposals.c.id.in_([row.id for row in rows]))
        await self._sql.execute(counted.values(counted=True))
        return len(rows)
