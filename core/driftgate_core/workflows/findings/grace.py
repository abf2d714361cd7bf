"""Keeping quiet about new code while its pipeline has time, and scanning when that is up."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from driftgate_core.messages import pipeline as pipeline_text
from driftgate_core.model.memo import Memo
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.model.target import Target
from driftgate_core.policy.pipeline import Grace, NewCode, grace_after
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger

# The memo's address. No resource has one like it.
_GRACE = "(grace)"


def _as_memo(grace: Grace) -> Memo:
    code = {
        address: [each.fingerprint, each.first_seen.isoformat()]
        for address, each in grace.code.items()
    }
    return Memo({"new_code": code, "until": grace.until.isoformat(), "scan_requested": False})


def _from_memo(memo: Memo) -> Grace:
    code = {
        address: NewCode(fingerprint, datetime.fromisoformat(first_seen))
        for address, (fingerprint, first_seen) in memo.data["new_code"].items()
    }
    return Grace(code, datetime.fromisoformat(memo.data["until"]))


async def stored(reader: Reader, target: Target) -> Grace | None:
    memo = await reader.memos.get(target.name, _GRACE) if target.grace else None
    return _from_memo(memo) if memo else None


def without_waiting_code(survey: Survey, grace: Grace | None) -> Survey:
    """Return the survey as people are told of it: the code that waits is only a gap."""
    if not (grace and survey.plan):
        return survey
    rest = tuple(change for change in survey.changes if change.address not in grace.code)
    return replace(
        survey,
        plan=replace(survey.plan, changes=rest) if rest else None,
        gaps=(Gap(pipeline_text.waiting(grace.until)), *survey.gaps),
    )


async def record(
    ledger: Ledger, target: Target, survey: Survey, reported: Collection[str]
) -> Survey:
    """Store which code waits, and return the survey without it."""
    earlier = await stored(ledger.tx, target)
    grace = grace_after(earlier, target, survey.changes, reported, ledger.now)
    if grace != earlier:
        await ledger.tx.memos.save(target.name, {_GRACE: _as_memo(grace) if grace else None})
    return without_waiting_code(survey, grace)


async def ended(ctx: Context, reader: Reader) -> dict[str, Memo]:
    """Return the memo of each target whose grace is over, and whose scan isn't requested yet."""
    targets = ctx.estate.targets
    if not ctx.estate.has_grace:
        return {}
    return {
        name: memo
        for name, _, memo in await reader.memos.at_addresses([_GRACE])
        if name in targets
        and not memo.data["scan_requested"]
        and _from_memo(memo).until <= ctx.clock.now()
    }


async def request_scans(ledger: Ledger) -> None:
    tx = ledger.tx
    for name, memo in (await ended(ledger.ctx, tx)).items():
        await tx.memos.save(name, {_GRACE: Memo({**memo.data, "scan_requested": True})})
        await tx.statuses.save(replace(await tx.statuses.get(name), wanted=True))
