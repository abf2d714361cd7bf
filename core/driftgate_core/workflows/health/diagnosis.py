"""Asking a target why something is unhealthy, and putting the first lines on new cards."""

import asyncio
import logging
from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta

from driftgate_core.errors import BackendError, Code, Refusal
from driftgate_core.messages import why
from driftgate_core.model.diagnosis import Diagnosis, Inquiry
from driftgate_core.model.finding import Finding, FindingState
from driftgate_core.model.symptom import Kind
from driftgate_core.policy.inquiries import inquiry_for
from driftgate_core.workflows.findings import health_findings
from driftgate_core.workflows.runtime.cancel_scope import CancelScope, Stopped
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger

log = logging.getLogger(__name__)
_SECONDS = 90
# A finding gets its first lines while it is this new. In a storm, only the most urgent do.
_NEW, _MOST_AT_ONCE = timedelta(minutes=2), 5
# With more targets than this, naming them costs more than reading the others' new findings.
_MOST_NAMED = 200


async def diagnose(ctx: Context, target: str, inquiry: Inquiry) -> Diagnosis:
    """Look now. This only reads, so it needn't wait for the target's lease."""
    diagnoser = ctx.diagnoser_of(target)
    if diagnoser is None:
        raise Refusal(Code.NOT_FOUND, f"{target} has no workloads that I could look into.")
    try:
        async with asyncio.timeout(_SECONDS):
            return await CancelScope(ctx.halt).guard(diagnoser(inquiry))
    except (BackendError, Stopped) as error:
        raise Refusal(Code.BACKEND, f"Can't look into {target}: {error}") from None
    except TimeoutError:
        raise Refusal(
            Code.BACKEND, f"{target} didn't answer in {_SECONDS} seconds. Try again."
        ) from None


async def without_first_lines(ctx: Context, targets: Collection[str]) -> dict[str, list[Finding]]:
    """Return the new findings that have their card, but not its first lines, by target.

    Each of the targets must have a diagnoser.
    """
    if not targets:
        return {}
    names = targets if len(targets) <= _MOST_NAMED else None
    async with ctx.store.read() as reader:
        kinds = (Kind.SYMPTOM, Kind.ALERT)
        recent = await reader.findings.changed_since(names, ctx.clock.now() - _NEW, kinds)
    waiting: dict[str, list[Finding]] = {}
    for finding in recent:
        is_shown = finding.card and finding.state is FindingState.OPEN and finding.target in targets
        if is_shown and finding.first_lines is None and inquiry_for(finding):
            waiting.setdefault(finding.target, []).append(finding)
    return waiting


async def _first_lines(ctx: Context, target: str, inquiry: Inquiry) -> tuple[str, ...]:
    try:
        return why.first_lines(await diagnose(ctx, target, inquiry))
    except Refusal as refusal:
        log.info("no diagnosis of %s on %s: %s", inquiry.name, target, refusal)
    except Exception:
        # The card is complete without it, and another try would fail in the same way.
        log.exception("the diagnosis of %s on %s failed", inquiry.name, target)
    return ()


async def add_first_lines(ctx: Context, target: str, findings: Collection[Finding]) -> None:
    """Edit the findings' cards, once. They were posted, and their pages sent, without waiting."""
    ordered = sorted(findings, key=health_findings.most_urgent_first)
    inquiries = list(dict.fromkeys(filter(None, map(inquiry_for, ordered))))[:_MOST_AT_ONCE]
    found = {inquiry: await _first_lines(ctx, target, inquiry) for inquiry in inquiries}
    async with ctx.store.write() as tx:
        current = [await tx.findings.get(finding.id) for finding in findings]
        changed = [
            replace(finding, first_lines=found.get(inquiry_for(finding) or Inquiry(), ()))
            for finding in current
            if finding and finding.first_lines is None
        ]
        await tx.findings.save(changed)
        with_lines = [finding for finding in changed if finding.first_lines]
        await health_findings.redraw_for(Ledger(ctx, tx), with_lines)
