"""What happens to one target's stored state when it is renamed, moved, repointed or removed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from driftgate_core.messages import renames as rename_text
from driftgate_core.model.finding import SUPPRESSED, Finding
from driftgate_core.model.known import TargetEdit
from driftgate_core.model.plan import Change
from driftgate_core.model.proposal import WAITING, State
from driftgate_core.model.suppression import Suppression
from driftgate_core.model.symptom import Kind
from driftgate_core.model.target import TargetStatus
from driftgate_core.policy import offers
from driftgate_core.policy.schedule import last_due, request_key
from driftgate_core.workflows.findings import alert_cards, alert_routing, health_findings
from driftgate_core.workflows.runtime.ledger import MAX_AUDITED_ADDRESSES, Ledger

_REMOVED = "Its target is no longer in the configuration."
_REPOINTED = "Its target's settings have changed since."


async def move_state(ledger: Ledger, edits: Sequence[TargetEdit]) -> None:
    """Move the stored state of all edited targets together, since they may have swapped names."""
    tx = ledger.tx
    closing = {edit.old.name: edit for edit in edits if edit.changes_digests or edit.new.removed}
    await _expire_waiting(ledger, closing)
    await tx.configuration.rename_targets(
        {edit.old.name: edit.new.name for edit in edits if edit.renamed}
    )
    by_name = {edit.new.name: edit for edit in edits}
    elsewhere = [
        name
        for name, edit in by_name.items()
        if edit.new.removed or edit.points_at_other_infrastructure
    ]
    await tx.cloud_names.forget_targets(elsewhere)
    await tx.hints.forget_targets(elsewhere)
    before = await tx.findings.open(by_name)
    after = [_finding_after(by_name[finding.target], finding) for finding in before]
    await tx.findings.save([new for old, new in zip(before, after, strict=True) if new != old])
    await _redraw(ledger, [each for each in after if by_name[each.target].changes_digests])
    statuses = await tx.statuses.all()
    for name, edit in by_name.items():
        if name in statuses and not edit.new.removed:
            await _update_status(ledger, edit, statuses[name])
        if edit.renamed and not edit.new.removed:
            await _carry_over_schedule(ledger, edit)
    await _route_alerts(ledger, after)


async def copy_mutes_to_successor(
    ledger: Ledger, edits: Sequence[TargetEdit]
) -> dict[str, list[Suppression]]:
    """Copy a removed target's mutes to its only successor.

    Returns the originals, by successor. Mutes never leave their environment, since another has
    other people in charge.
    """
    tx, targets = ledger.tx, ledger.ctx.estate.targets
    given: dict[str, list[Suppression]] = {}
    for edit in (each for each in edits if each.new.removed and len(each.successor_names) == 1):
        home, successor = (
            await ledger.rules_for(edit.old.environment),
            targets[edit.successor_names[0]],
        )
        if successor.environment == home.name and (
            suppressions := await tx.suppressions.on_targets([edit.new.name])
        ):
            await tx.suppressions.save(
                [replace(suppression, target=successor.name) for suppression in suppressions]
            )
            addresses = [
                suppression.address for suppression in suppressions[:MAX_AUDITED_ADDRESSES]
            ]
            await ledger.audit("mutes_copied", successor.name, addresses=addresses)
            given.setdefault(successor.name, []).extend(suppressions)
    return given


async def _expire_waiting(ledger: Ledger, edits: Mapping[str, TargetEdit]) -> None:
    """Expire the waiting proposals, and have their findings offered again.

    Their digests cover the old name, so none of them could run.
    """
    tx = ledger.tx
    waiting = await tx.proposals.in_state(*WAITING, targets=edits)
    for proposal in waiting:
        edit = edits[proposal.target]
        await ledger.move(proposal, State.EXPIRED, rename_text.expired(edit, proposal))
        if not edit.new.removed and proposal.plan.order is None:
            await tx.statuses.save(replace(await tx.statuses.get(proposal.target), wanted=True))
    numbers = {proposal.id for proposal in waiting}
    found = await tx.findings.open({each.target for each in waiting}, kinds=health_findings.KINDS)
    shown = (finding for finding in found if finding.proposal in numbers)
    await tx.findings.save([replace(finding, card=None, proposal=None) for finding in shown])


def _finding_after(edit: TargetEdit, finding: Finding) -> Finding:
    if edit.changes_digests and isinstance(finding.subject, Change):
        finding = replace(finding, subject=replace(finding.subject, fingerprint=""))
    if finding.kind is Kind.ALERT:
        return finding
    if edit.points_at_other_infrastructure and not edit.new.removed:
        finding = replace(finding, seen_on=finding.seen_on or edit.old.identity)
    if edit.new.removed or edit.repointed:
        return replace(finding, unseen=_REMOVED if edit.new.removed else _REPOINTED)
    return replace(finding, unseen="") if finding.unseen == _REMOVED else finding


async def _update_status(ledger: Ledger, edit: TargetEdit, before: TargetStatus) -> None:
    tx, name, status = ledger.tx, edit.new.name, before
    if edit.changes_digests and status.declined:
        for proposal in await tx.proposals.in_state(State.DECLINED, targets=[name]):
            if proposal.plan.digest == status.declined:
                status = replace(status, declined=proposal.plan.changes_hash)
    if edit.repointed and status.result:
        target = ledger.ctx.estate.targets[name]
        wanted = target.has_drift or ledger.ctx.probe_of(name) is not None
        status = TargetStatus(name, declined=status.declined, wanted=wanted)
    if status != before:
        await tx.statuses.save(status)


async def _route_alerts(ledger: Ledger, findings: Sequence[Finding]) -> None:
    """Route the alerts again. One that matches no target stays in its own environment."""
    firing = (each for each in findings if each.kind is Kind.ALERT)
    matched = [
        finding
        for finding in firing
        if offers.route(ledger.ctx.estate, finding.symptom, ledger.ctx.sign)
    ]
    await alert_routing.reroute(ledger, matched)


async def _redraw(ledger: Ledger, findings: Sequence[Finding]) -> None:
    for card in dict.fromkeys(finding.card for finding in findings):
        if card and card not in (health_findings.ON_A_PROPOSAL, SUPPRESSED):
            await alert_cards.redraw(ledger, card)


async def _carry_over_schedule(ledger: Ledger, edit: TargetEdit) -> None:
    """Keep a scheduled action that was requested under the old name from being due again."""
    tx, target = ledger.tx, ledger.ctx.estate.targets[edit.new.name]
    for action, cron in target.timetable:
        due = last_due(cron, target.timezone, ledger.now)
        if due and await tx.requests.count(request_key(edit.old.name, action, due), due):
            await tx.requests.add_if_new(request_key(target.name, action, due), ledger.now)
