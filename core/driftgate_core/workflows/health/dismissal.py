"""Closing, on a person's word, the findings that no look can close."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import notices
from driftgate_core.messages.message import Message
from driftgate_core.model.finding import Finding, FindingState
from driftgate_core.model.plan import Change
from driftgate_core.model.proposal import State
from driftgate_core.model.symptom import Kind
from driftgate_core.workflows.findings import health_findings, suppressions
from driftgate_core.workflows.health import alert_recovery
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.lease import leased
from driftgate_core.workflows.runtime.ledger import MOST_AUDITED, Ledger


@dataclass(frozen=True)
class Dismissed:
    findings: Sequence[Finding]
    message: Message
    # The target's result, and the rest of a closed plan, are only known after another scan.
    needs_scan: bool


def _can_be_dismissed(finding: Finding) -> bool:
    """Anything else is seen wrong by every scan, and would open again at the next."""
    remembered = isinstance(finding.subject, Change) and finding.subject.remembered
    return remembered or bool(finding.unseen) or finding.kind is Kind.ALERT


async def dismiss(
    ctx: Context, actor: str, name: str, asked: Sequence[Finding], reason: str
) -> Dismissed:
    """Under the target's lease, or a scan that is under way would write over the decision."""
    scanned = name in ctx.estate.targets and any(it.kind is not Kind.ALERT for it in asked)
    async with leased(ctx, name) if scanned else nullcontext(), ctx.store.write() as tx:
        current = [await tx.findings.get(each.id) for each in asked]
        unwatched = bool(name) and name not in ctx.estate.targets
        chosen = [
            each
            for each in current
            if each and each.state is FindingState.OPEN and (unwatched or _can_be_dismissed(each))
        ]
        if not chosen:
            raise Refusal(
                Code.WRONG_STATE,
                "The last scan saw that this is still wrong, so the next would open it again. "
                f"Fix it, or say “mute F{asked[0].id}” to leave it alone.",
            )
        ledger = Ledger(ctx, tx, actor)
        closed = [replace(each.resolved(ledger.now), dismissed_by=actor) for each in chosen]
        return Dismissed(closed, await _record(ledger, name, closed, reason), scanned)


async def _record(ledger: Ledger, name: str, closed: Sequence[Finding], reason: str) -> Message:
    tx, addresses = ledger.tx, {each.address for each in closed}
    memos = await tx.memos.of_target(name)
    await tx.memos.save(
        name, {it: replace(memos[it], dismissed=True) for it in addresses if it in memos}
    )
    await ledger.audit(
        "dismissed", name or None, addresses=sorted(addresses)[:MOST_AUDITED], reason=reason
    )
    waiting = await suppressions.waiting_on(tx, name, addresses)
    for proposal in waiting:
        await ledger.move(proposal, State.NOOP, "Nothing was applied. Its finding was dismissed.")
    await health_findings.save(ledger, closed)
    await alert_recovery.after_dismissal(ledger, closed)
    message = notices.dismissed(closed, ledger.actor, reason, ledger.ctx.estate)
    await suppressions.tell(ledger, name, message, next(iter(waiting), None))
    return message
