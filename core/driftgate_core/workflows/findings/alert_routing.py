"""Which target and source an alert belongs to, also after the configuration has changed."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from driftgate_core.model.finding import Finding
from driftgate_core.model.symptom import Kind, Symptom
from driftgate_core.model.target import TargetStatus
from driftgate_core.policy import offers
from driftgate_core.steps import in_steps
from driftgate_core.workflows.findings import health_findings
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger

# No source to poll can have a space in its name.
WEBHOOK = "the webhook"


def source_status(source: str) -> str:
    """Return the name that a source's status is stored under. No target can have that name."""
    return f"alerts from {source}"


def source_error_title(status: str) -> str:
    """Return the title for a source's error. For the webhook, it only means truncated alerts."""
    return f"Missing {status}" if status == source_status(WEBHOOK) else f"Can't read {status}"


def target_of(ctx: Context, alert: Symptom) -> str:
    target = offers.route(ctx.estate, alert, ctx.sign)
    return target.name if target else ""


async def move_suppressions(ledger: Ledger, moved: dict[tuple[str, str], str]) -> None:
    """Move suppressions to other targets. `moved` maps (old target, address) to the new target."""
    if moved:
        on_old = await ledger.tx.suppressions.on_targets({target for target, _ in moved})
        suppressions = [each for each in on_old if (each.target, each.address) in moved]
        await ledger.tx.suppressions.remove(suppressions)
        await ledger.tx.suppressions.save(
            [replace(each, target=moved[each.target, each.address]) for each in suppressions]
        )


async def follow_configuration(ledger: Ledger, targets: Collection[str]) -> None:
    """Route open alerts again after a reload, since their next notification may be hours away."""
    await reroute(ledger, await ledger.tx.findings.open(targets, kinds=[Kind.ALERT, Kind.CHECK]))
    await _forget_sources(ledger, ledger.ctx.estate.alert_sources)


async def reroute(ledger: Ledger, findings: Sequence[Finding]) -> None:
    """Give these alerts and failing checks the target and the runbook that match them now."""
    routed, moved = [], {}
    async for finding in in_steps(findings):
        name = finding.target
        if finding.kind is Kind.ALERT:
            name = target_of(ledger.ctx, finding.symptom)
        routed.append((finding, name))
        if name != finding.target:
            moved[finding.target, finding.address] = name
    await move_suppressions(ledger, moved)
    await health_findings.reassign(ledger, routed)


async def _forget_sources(ledger: Ledger, sources: Collection[str]) -> None:
    unpolled = [
        finding.unlisted().not_seen(f"{min(finding.listed_by)} is no longer polled for alerts")
        for finding in await ledger.tx.findings.open(None, kinds=[Kind.ALERT])
        if finding.listed_by
        and not finding.gave_way_to
        and finding.listed_by.keys().isdisjoint(sources)
    ]
    await health_findings.save(ledger, unpolled)
    current = {source_status(name) for name in (*sources, WEBHOOK)}
    for name, status in (await ledger.tx.statuses.all()).items():
        if status.error and name.startswith(source_status("")) and name not in current:
            await ledger.tx.statuses.save(TargetStatus(name))
