"""Closing, at a person's request, the findings that no scan can close."""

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
from driftgate_core.workflows.findings import health_findings, questions, suppressions
from driftgate_core.workflows.health import alert_recovery
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.lease import leased
from driftgate_core.workflows.runtime.ledger import MAX_AUDITED_ADDRESSES, Ledger


@dataclass(frozen=True)
class Dismissed:
    findings: Sequence[Finding]
    message: Message
    # The target's result, and the rest of a closed plan, are only known after another scan.
    needs_scan: bool


def _can_be_dismissed(finding: Finding) -> bool:
    """Whether a dismissal would last. Any other finding would be reopened by the next scan."""
    remembered = isinstance(finding.subject, Change) and finding.subject.remembered
    return remembered or bool(finding.unseen) or finding.kind is Kind.ALERT


async def dismiss(
    ctx: Context, actor: str, name: str, asked: Sequence[Finding], reason: str
) -> Dismissed:
    """Dismiss findings. This takes the target's lease, or a scan under way would undo it."""
    scanned = name in ctx.estate.targets and any(
        finding.kind is not Kind.ALERT for finding in asked
    )
    async with leased(ctx, name) if scanned else nullcontext(), ctx.store.write() as tx:
        current = [await tx.findings.get(each.id) for each in asked]
        unwatched = bool(name) and name not in ctx.estate.targets
        chosen = [
            finding
            for finding in current
            if finding
            and finding.state is FindingState.OPEN
            and (unwatched or _can_be_dismissed(finding))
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
        name,
        {
            address: replace(memos[address], dismissed=True)
            for address in addresses
            if address in memos
        },
    )
    await ledger.audit(
        "dismissed",
        name or None,
        addresses=sorted(addresses)[:MAX_AUDITED_ADDRESSES],
        reason=reason,
    )
    waiting = await suppressions.waiting_on(tx, name, addresses)
    for proposal in waiting:
        await ledger.move(proposal, State.NOOP, "Nothing was applied. Its finding was dismissed.")
    await health_findings.save(ledger, closed)
    await questions.update(ledger, name)
    await alert_recovery.after_dismissal(ledger, closed)
    message = notices.dismissed(closed, ledger.actor, reason, ledger.ctx.estate)
    await suppressions.notify(ledger, name, message, next(iter(waiting), None))
    return message
