"""The incidents that a scan opens and ends."""

from collections.abc import Collection
from dataclasses import replace

from driftgate_core.messages import incidents as incident_text
from driftgate_core.messages.message import Block, Message
from driftgate_core.model.incident import Trigger
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.survey import Survey
from driftgate_core.model.symptom import Kind
from driftgate_core.model.target import Target, TargetStatus
from driftgate_core.workflows.findings import suppressions
from driftgate_core.workflows.runtime import incidents
from driftgate_core.workflows.runtime.ledger import Ledger, load


async def scan_worked(ledger: Ledger, target: Target, survey: Survey) -> None:
    """End what a successful scan has shown to be over. Its findings must be recorded first."""
    for incident in await ledger.tx.incidents.on_target(target.name):
        if incident.trigger is Trigger.SCAN:
            await incidents.end(ledger, incident, "It can be scanned again.")
        elif incident.trigger is Trigger.RUN and incident.proposal and not incident.findings:
            run = await load(ledger.tx, incident.proposal)
            if await _is_put_right(ledger, run, survey):
                await incidents.end(ledger, incident, "A new scan shows that the target is right.")


async def _is_put_right(ledger: Ledger, run: Proposal, survey: Survey) -> bool:
    """Whether nothing is left of what the run was for, or of what went wrong since it began.

    Muting what is left doesn't put it right.
    """
    if run.holds_target or survey.hides_any(run.plan.addresses):
        return False
    if survey.observed_at and run.ended_at and survey.observed_at < run.ended_at:
        return False
    suppressed = await suppressions.on_target(ledger.tx, run.target)
    began, touched = (
        run.receipt.started_at if run.receipt else run.created_at,
        {*run.subjects, *run.plan.addresses},
    )
    return not any(
        finding.address in touched
        or finding.opened_at >= began
        or (finding.kind is Kind.CHECK and finding.address not in suppressed)
        for finding in await ledger.tx.findings.open([run.target])
    )


async def scan_failed(ledger: Ledger, target: Target, status: TargetStatus) -> None:
    """Store a failed scan's status, and open an incident once scans have failed for long enough."""
    since = status.failing_since or ledger.now
    await ledger.tx.statuses.save(replace(status, failing_since=since))
    span = ledger.now - since
    if span < ledger.ctx.estate.environment(target.environment).unscannable_after:
        return
    if all(
        each.trigger is not Trigger.SCAN
        for each in await ledger.tx.incidents.on_target(target.name)
    ):
        summary = incident_text.of_failing_scans(target, span)
        incident = incidents.new(ledger, Trigger.SCAN, target.environment, target.name, summary, "")
        details = incident_text.about_failing_scans(target, status.error or "")
        await incidents.announce(ledger, incident, details)


async def security_drift_reported(
    ledger: Ledger,
    target: Target,
    addresses: Collection[str],
    card: str = "",
    blocks: tuple[Block, ...] = (),
) -> None:
    """Open an incident for the security drift at these addresses, unless all of it has one.

    `card` is the notice that shows it, if one has just been posted.
    """
    tx = ledger.tx
    known = {
        hazard for each in await tx.incidents.on_target(target.name) for hazard in each.hazards
    }
    hazards = {
        f"F{finding.id}: {flag}": finding
        for finding in await tx.findings.open([target.name], kinds=[Kind.DRIFT])
        if finding.address in addresses
        for flag in finding.weakens
    }
    if new := [finding for hazard, finding in hazards.items() if hazard not in known]:
        summary = incident_text.of_security_drift(target, new)
        incident = replace(
            incidents.new(ledger, Trigger.FINDINGS, target.environment, target.name, summary, card),
            findings=tuple(dict.fromkeys(finding.id for finding in new)),
            hazards=tuple(hazards.keys() - known),
        )
        await incidents.announce(ledger, incident, Message(blocks=blocks), on_card=True)
