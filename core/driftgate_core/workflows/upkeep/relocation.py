"""What happens to one target's stored state when it is renamed, moved, repointed or removed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from driftgate_core.messages import renames as words
from driftgate_core.model.finding import HELD, Finding
from driftgate_core.model.known import TargetEdit
from driftgate_core.model.plan import Change
from driftgate_core.model.proposal import WAITING, State
from driftgate_core.model.suppression import Suppression
from driftgate_core.model.symptom import Kind
from driftgate_core.model.target import TargetStatus
from driftgate_core.policy import offers
from driftgate_core.policy.schedule import last_due, request_key
from driftgate_core.workflows.findings import alert_routing, health_findings
from driftgate_core.workflows.runtime.ledger import MOST_AUDITED, Ledger

_REMOVED = "Its target is no longer in the configuration."
_REPOINTED = "Its target's settings have changed since."


async def move_state(ledger: Ledger, edits: Sequence[TargetEdit]) -> None:
    """Together, since targets may have traded names."""
    tx = ledger.tx
    closing = {edit.old.name: edit for edit in edits if edit.changes_digests or edit.new.removed}
    await _expire_waiting(ledger, closing)
    await tx.configuration.rename_targets(
        {edit.old.name: edit.new.name for edit in edits if edit.renamed}
    )
    by_name = {edit.new.name: edit for edit in edits}
    before = await tx.findings.open(by_name)
    after = [_as_it_stands(by_name[finding.target], finding) for finding in before]
    await tx.findings.save([new for old, new in zip(before, after, strict=True) if new != old])
    await _redraw(ledger, [each for each in after if by_name[each.target].changes_digests])
    statuses = await tx.statuses.all()
    for name, edit in by_name.items():
        if name in statuses and not edit.new.removed:
            await _update_status(ledger, edit, statuses[name])
        if edit.renamed and not edit.new.removed:
            await _keep_timetable(ledger, edit)
    await _route_alerts(ledger, after)


async def hand_on_mutes(
    ledger: Ledger, edits: Sequence[TargetEdit]
) -> dict[str, list[Suppression]]:
    """Copy a removed target's mutes to its only successor. Returns the originals, by successor.

    None leaves its environment, since other people decide elsewhere.
    """
    tx, targets = ledger.tx, ledger.ctx.estate.targets
    given: dict[str, list[Suppression]] = {}
    for edit in (each for each in edits if each.new.removed and len(each.heirs) == 1):
        home, heir = await ledger.rules_for(edit.old.environment), targets[edit.heirs[0]]
        if heir.environment == home.name and (
            holds := await tx.suppressions.on_targets([edit.new.name])
        ):
            await tx.suppressions.save([replace(hold, target=heir.name) for hold in holds])
            addresses = [hold.address for hold in holds[:MOST_AUDITED]]
            await ledger.audit("mutes_copied", heir.name, addresses=addresses)
            given.setdefault(heir.name, []).extend(holds)
    return given


async def _expire_waiting(ledger: Ledger, edits: Mapping[str, TargetEdit]) -> None:
    """Their digests have the old name, so none could run. What they were for is offered again."""
    tx = ledger.tx
    waiting = await tx.proposals.in_state(*WAITING, targets=edits)
    for proposal in waiting:
        edit = edits[proposal.target]
        await ledger.move(proposal, State.EXPIRED, words.expired(edit, proposal))
        if not edit.new.removed and proposal.plan.order is None:
            await tx.statuses.save(replace(await tx.statuses.get(proposal.target), wanted=True))
    numbers = {proposal.id for proposal in waiting}
    found = await tx.findings.open({each.target for each in waiting}, kinds=health_findings.KINDS)
    shown = (finding for finding in found if finding.proposal in numbers)
    await tx.findings.save([replace(finding, card=None, proposal=None) for finding in shown])


def _as_it_stands(edit: TargetEdit, finding: Finding) -> Finding:
    if edit.changes_digests and isinstance(finding.subject, Change):
        finding = replace(finding, subject=replace(finding.subject, fingerprint=""))
    if finding.kind is Kind.ALERT:
        return finding
    if edit.points_elsewhere and not edit.new.removed:
        finding = replace(finding, seen_on=finding.seen_on or edit.old.identity)
    if edit.new.removed or edit.repointed:
        return replace(finding, unseen=_REMOVED if edit.new.removed else _REPOINTED)
    return replace(finding, unseen="") if finding.unseen == _REMOVED else finding


async def _update_status(ledger: Ledger, edit: TargetEdit, before: TargetStatus) -> None:
    tx, name, status = ledger.tx, edit.new.name, before
    if edit.changes_digests and status.declined:
        for proposal in await tx.proposals.in_state(State.DECLINED, targets=[name]):
            if proposal.plan.digest == status.declined:
                status = replace(status, declined=proposal.plan.outline)
    if edit.repointed and status.result:
        target = ledger.ctx.estate.targets[name]
        wanted = target.has_drift or ledger.ctx.probe_of(name) is not None
        status = TargetStatus(name, declined=status.declined, wanted=wanted)
    if status != before:
        await tx.statuses.save(status)


async def _route_alerts(ledger: Ledger, findings: Sequence[Finding]) -> None:
    """One that no target matches stays, where only its own environment sees it."""
    firing = (each for each in findings if each.kind is Kind.ALERT)
    matched = [
        each for each in firing if offers.route(ledger.ctx.estate, each.symptom, ledger.ctx.sign)
    ]
    await alert_routing.reroute(ledger, matched)


async def _redraw(ledger: Ledger, findings: Sequence[Finding]) -> None:
    for card in dict.fromkeys(finding.card for finding in findings):
        if card and card not in (health_findings.ON_A_PROPOSAL, HELD):
            await health_findings.redraw(ledger, card)


async def _keep_timetable(ledger: Ledger, edit: TargetEdit) -> None:
    """A scheduled action that was asked for under the old name isn't due again."""
    tx, target = ledger.tx, ledger.ctx.estate.targets[edit.new.name]
    for action, cron in target.timetable:
        due = last_due(cron, target.timezone, ledger.now)
        if due and await tx.requests.count(request_key(edit.old.name, action, due), due):
            await tx.requests.add_if_new(request_key(target.name, action, due), ledger.now)
