"""Bringing the audit log, cards and notices up to date when a finding's authors change."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from driftgate_core.messages import authors as author_text
from driftgate_core.messages.message import Message
from driftgate_core.model.actor import is_sink
from driftgate_core.model.edit import Edit
from driftgate_core.model.finding import Finding, FindingState
from driftgate_core.model.plan import Change
from driftgate_core.model.proposal import WAITING, Proposal, State
from driftgate_core.model.symptom import Kind
from driftgate_core.model.target import Target
from driftgate_core.policy import authors
from driftgate_core.workflows.runtime.ledger import MAX_AUDITED_ADDRESSES, Ledger, load


async def publish(
    ledger: Ledger, target: Target, changed: Sequence[tuple[Finding, Finding]]
) -> None:
    """Follow up on findings whose authors have changed, each as it was and as it is saved now.

    Every author passes through here, from a look or a late event. The finding may be closed.
    """
    await _audit(ledger, target, changed)
    findings = [new for _, new in changed]
    await _edit_cards(ledger, target, findings)
    await _edit_notices(ledger, target, findings)


async def on_notice(
    ledger: Ledger, target: Target, addresses: Collection[str], notice: Message, key: str
) -> Message:
    """Return a notice with the authors of its drift, and keep its key for those that come late."""
    found = await ledger.tx.findings.open([target.name], kinds=[Kind.DRIFT])
    shown = [each for each in found if each.address in addresses]
    await ledger.tx.findings.save([replace(each, notice=key) for each in shown])
    return author_text.on_notice(shown, notice)


async def _audit(
    ledger: Ledger, target: Target, changed: Sequence[tuple[Finding, Finding]]
) -> None:
    """Record each new author once, with all that they may have changed."""
    gained: dict[object, tuple[Edit, list[str]]] = {}
    for old, new in changed:
        known = set(map(authors.writer, old.changed_by))
        for edit in new.changed_by:
            if (writer := authors.writer(edit)) not in known:
                gained.setdefault(writer, (edit, []))[1].append(new.address)
    for edit, addresses in gained.values():
        await ledger.audit(
            "author_found",
            target.name,
            addresses=addresses[:MAX_AUDITED_ADDRESSES],
            changed_by=edit.as_json(),
            reason=author_text.in_history(edit),
        )


async def _edit_cards(ledger: Ledger, target: Target, findings: Sequence[Finding]) -> None:
    proposals = ledger.tx.proposals
    since = await proposals.fixes_since([target.name], min(each.opened_at for each in findings))
    numbers = {each.id for each in since if each.state is not State.SUPERSEDED}
    numbers |= {each.id for each in await proposals.in_state(*WAITING, targets=[target.name])}
    for number in sorted(numbers):
        old = await load(ledger.tx, number)
        new = _with_authors(old, findings)
        if new.changed_by != old.changed_by:
            await proposals.save(new, was=old.state)
            await ledger.publish(new)


def _with_authors(proposal: Proposal, findings: Sequence[Finding]) -> Proposal:
    """Give a proposal the authors of those findings that it shows."""
    if proposal.plan.order:
        return proposal
    planned = {change.address: change for change in proposal.plan.changes}
    edits = authors.by_address(proposal.changed_by)
    decided = proposal.receipt.started_at if proposal.receipt else proposal.ended_at
    for finding in findings:
        change, subject = planned.get(finding.address), finding.subject
        if not (change and isinstance(subject, Change) and authors.is_same_drift(change, subject)):
            continue
        if finding.resolved_at and (decided is None or finding.resolved_at < proposal.created_at):
            continue
        if decided is None:
            edits[finding.address] = finding.changed_by
        else:
            before = (each for each in finding.changed_by if each.at and each.at < decided)
            edits[finding.address] = authors.newest([*edits.get(finding.address, ()), *before])
    return replace(proposal, changed_by=authors.grouped(edits))


async def _edit_notices(ledger: Ledger, target: Target, findings: Sequence[Finding]) -> None:
    keys = {each.notice for each in findings if each.notice and each.state is FindingState.OPEN}
    if not keys:
        return
    found = await ledger.tx.findings.open([target.name], kinds=[Kind.DRIFT])
    # A sink can't edit a message, and would send it again.
    chats = [each for each in await ledger.channels_for(target.name) if not is_sink(each)]
    for key in sorted(keys):
        redraw = partial(author_text.on_notice, [each for each in found if each.notice == key])
        await ledger.tx.outbox.revise(chats, key, redraw, ledger.now)
