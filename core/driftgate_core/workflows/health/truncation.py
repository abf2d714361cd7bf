"""Reporting the alerts that a webhook's sender left out, until it sends their group whole."""

from dataclasses import replace
from datetime import datetime, timedelta

from driftgate_core.messages import health
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.memo import Memo
from driftgate_core.model.target import ScanResult
from driftgate_core.workflows.findings.alert_routing import WEBHOOK, source_status
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger

_NAME = source_status(WEBHOOK)
# A group that still fires is sent again every `repeat_interval`. One that has ended never is.
_FORGOTTEN_AFTER = timedelta(hours=25)


async def record(ctx: Context, group: str, left_out: int) -> None:
    """Record how many alerts a notification left out.

    Call it with zero too, which ends the report.
    """
    async with ctx.store.read() as reader:
        if not left_out and group not in await reader.memos.of_target(_NAME):
            return
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx)
        memo = Memo({"left_out": left_out, "at": ledger.now.isoformat()})
        await tx.memos.save(_NAME, {group: memo if left_out else None})
        await _report(ledger)


async def forget_old(ctx: Context) -> None:
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx)
        old = [
            group
            for group, memo in (await tx.memos.of_target(_NAME)).items()
            if ledger.now - datetime.fromisoformat(memo.data["at"]) >= _FORGOTTEN_AFTER
        ]
        if old:
            await tx.memos.save(_NAME, dict.fromkeys(old))
            await _report(ledger)


async def _report(ledger: Ledger) -> None:
    """Post or update the notice. All truncation that begins on one day shares one message."""
    left_out = sum(
        memo.data["left_out"] for memo in (await ledger.tx.memos.of_target(_NAME)).values()
    )
    was, error = (
        await ledger.tx.statuses.get(_NAME),
        health.left_out(left_out) if left_out else None,
    )
    began = was.scanned_at if was.error and was.scanned_at else ledger.now
    result = ScanResult.ERROR if error else ScanResult.CLEAN
    await ledger.tx.statuses.save(replace(was, result=result, error=error, scanned_at=began))
    if error and not was.error:
        await ledger.audit("alerts_truncated", None, note=error, count=left_out)
    elif was.error and not error:
        await ledger.audit("alerts_no_longer_truncated", None)
    notice = Outgoing(health.truncated(left_out), f"truncated:{began:%F}")
    await ledger.post(ledger.ctx.estate.channels_for(""), notice)
