"""Suppressing findings, and ending their suppressions."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from driftgate_core.errors import BackendError
from driftgate_core.messages import suppressions as suppression_text
from driftgate_core.messages.message import Line, Message, line, link
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.finding import SUPPRESSED, Finding
from driftgate_core.model.proposal import WAITING, Proposal, State
from driftgate_core.model.suppression import SuppressedChange, Suppression
from driftgate_core.model.target import Target
from driftgate_core.ports.store import Reader
from driftgate_core.steps import in_steps
from driftgate_core.workflows.findings import critical_alerts, health_findings, question_records
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import MAX_AUDITED_ADDRESSES, Ledger

log = logging.getLogger(__name__)


async def on_target(reader: Reader, target: str) -> dict[str, Suppression]:
    return {
        suppression.address: suppression
        for suppression in await reader.suppressions.on_targets([target])
    }


async def by_target_and_address(
    reader: Reader, targets: Collection[str]
) -> dict[tuple[str, str], Suppression]:
    """Return the suppressions on these targets, by target and address."""
    return {
        (suppression.target, suppression.address): suppression
        for suppression in await reader.suppressions.on_targets(targets)
    }


async def notify(ledger: Ledger, target: str, message: Message, proposal: Proposal | None) -> None:
    """Post a message in the proposal's thread, or in the channel if there is no proposal."""
    if proposal:
        await ledger.reply(proposal, message)
    else:
        await ledger.post(await ledger.channels_for(target), Outgoing(message))


def by_target(suppressions: Iterable[Suppression]) -> dict[str, list[Suppression]]:
    groups: dict[str, list[Suppression]] = {}
    for suppression in suppressions:
        groups.setdefault(suppression.target, []).append(suppression)
    return groups


async def by_channels(
    ledger: Ledger, suppressions: Iterable[Suppression]
) -> list[list[Suppression]]:
    """Group suppressions so that each group needs one message, however many targets it has."""
    groups: dict[tuple[str, ...], list[Suppression]] = {}
    for target, group in by_target(suppressions).items():
        groups.setdefault(tuple(await ledger.channels_for(target)), []).extend(group)
    return list(groups.values())


def _is_about(proposal: Proposal, addresses: set[str]) -> bool:
    if proposal.plan.order is None:
        return not addresses.isdisjoint(proposal.plan.addresses)
    offered = proposal.cured and not proposal.requester and not proposal.resumes
    return bool(offered) and all(each.address in addresses for each in proposal.cured)


async def waiting_on(reader: Reader, target: str, addresses: set[str]) -> list[Proposal]:
    waiting = await reader.proposals.in_state(*WAITING, targets=[target])
    return [each for each in waiting if _is_about(each, addresses)]


async def add(ledger: Ledger, suppressions: Sequence[Suppression]) -> list[Proposal]:
    """Save suppressions, all on one target. Returns the waiting proposals that this closes."""
    first, addresses = suppressions[0], {each.address for each in suppressions}
    await ledger.tx.suppressions.save(suppressions)
    await ledger.audit(
        first.why,
        first.target or None,
        addresses=sorted(addresses)[:MAX_AUDITED_ADDRESSES],
        reason=first.reason,
        until=first.until and first.until.isoformat(),
        url=first.sent and first.sent.url,
    )
    # So that what is closed below is offered again when the suppression ends.
    shown = [
        finding for finding in await ledger.tx.findings.open([first.target]) if finding.proposal
    ]
    offered = (finding for finding in shown if finding.address in addresses)
    await ledger.tx.findings.save(
        [replace(each, card=SUPPRESSED, proposal=None) async for each in in_steps(offered)]
    )
    closed = []
    for old in await waiting_on(ledger.tx, first.target, addresses):
        rest = not old.plan.order and not addresses.issuperset(old.plan.addresses)
        note = "Nothing was applied."
        if rest:
            note += " The rest of its plan is proposed again."
        marked = replace(
            old, held=True, suppressed=tuple(SuppressedChange(each, False) for each in suppressions)
        )
        closed.append(await ledger.move(marked, State.NOOP, note))
    await question_records.after_hold(ledger, first.target, addresses)
    return closed


async def release(
    ledger: Ledger, suppressions: Sequence[Suppression], event: str, because: Line
) -> None:
    """End suppressions. Findings that are still open are shown again, and announced."""
    tx, to_announce = ledger.tx, []
    to_redraw: list[Finding] = []
    await tx.suppressions.remove(suppressions)
    for target, group in by_target(suppressions).items():
        addresses = {each.address for each in group}
        await ledger.audit(
            event, target or None, addresses=sorted(addresses)[:MAX_AUDITED_ADDRESSES]
        )
        still = [each for each in await tx.findings.open([target]) if each.address in addresses]
        await tx.findings.save(
            [replace(each, card=None) for each in still if each.card == SUPPRESSED]
        )
        await critical_alerts.page_again(ledger, target, still)
        await question_records.redraw(ledger, target)
        to_announce += group if still else []
        to_redraw += still
    await health_findings.redraw_for(ledger, to_redraw)
    for group in await by_channels(ledger, to_announce):
        await notify(ledger, group[0].target, suppression_text.released(group, because), None)


async def end_expired_snoozes(ledger: Ledger) -> None:
    tx = ledger.tx
    if expired := await tx.suppressions.expired(ledger.now):
        await release(ledger, expired, "snooze_ended", line("the snooze has ended"))
    for name in by_target(expired):
        if name in ledger.ctx.estate.targets:
            await tx.statuses.save(replace(await tx.statuses.get(name), wanted=True))


async def release_closed_patches(ctx: Context, target: Target) -> None:
    """End the suppressions whose patch is merged or closed.

    Call this before the code is fetched, so that the code includes every patch that is seen to be
    merged.
    """
    async with ctx.store.read() as reader:
        tickets = {
            suppression.sent
            for suppression in await reader.suppressions.on_targets([target.name])
            if suppression.sent
        }
    for sent in tickets:
        try:
            if await ctx.tools[target.name].editor.is_open(sent.ticket):
                continue
        except BackendError as error:
            log.warning("%s on %s is assumed to be still open: %s", sent.label, target.name, error)
            continue
        async with ctx.store.write() as tx:
            if ended := [
                suppression
                for suppression in await tx.suppressions.on_targets([target.name])
                if suppression.sent == sent
            ]:
                because = line(link(sent.label, sent.url), " is merged or closed")
                await release(Ledger(ctx, tx), ended, "acceptance_ended", because)
