"""Proposing a patch to a target's code. People merge it, so no infrastructure changes here."""

from collections.abc import Sequence
from dataclasses import dataclass

from driftgate_core.errors import BackendError, Code, Refusal
from driftgate_core.messages import card
from driftgate_core.messages import suppressions as suppression_text
from driftgate_core.messages.message import Attachment, Message
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.catalog import Order
from driftgate_core.model.patch import Patch, Sent
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.suppression import Suppression, Why
from driftgate_core.model.target import Target
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.findings import suppressions
from driftgate_core.workflows.runtime.cancel_scope import Stopped
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.lease import leased
from driftgate_core.workflows.runtime.ledger import Ledger


@dataclass(frozen=True)
class Amended:
    patch: Patch
    sent: Sent | None
    message: Message
    file: Attachment
    # The proposals that were closed because the patch accepts their drift.
    closed: Sequence[Proposal]


async def amend(
    ctx: Context,
    actor: str,
    target: Target,
    patch_kind: Order,
    addresses: Sequence[str] = (),
    *,
    by_operator: bool = True,
) -> Amended:
    """Make a patch and post it.

    The lease keeps a fix for the same drift from starting meanwhile.
    """
    try:
        async with ctx.scan_slots, leased(ctx, target.name) as lease:
            patch, sent = await lease.guard(
                ctx.tools[target.name].editor.amend(patch_kind, addresses)
            )
            async with ctx.store.write() as tx:
                await lease.renew(tx)
                may_hold = by_operator or await _author_may_hold(tx, target, patch)
                ledger = Ledger(ctx, tx, actor)
                return await _record(ledger, target, patch_kind, patch, sent, may_hold)
    except (BackendError, Stopped) as error:
        raise Refusal(Code.BACKEND, f"No patch for {target.name}: {error}") from None


async def _author_may_hold(reader: Reader, target: Target, patch: Patch) -> bool:
    """Check again what needs an operator: values and votes can change while a patch is made."""
    waiting = await suppressions.waiting_on(reader, target.name, set(patch.taken))
    return not (patch.weakens or any(each.by_people for each in waiting))


async def _record(
    ledger: Ledger,
    target: Target,
    patch_kind: Order,
    patch: Patch,
    sent: Sent | None,
    may_hold: bool,
) -> Amended:
    estate, accepts = ledger.ctx.estate, patch_kind.action == "accept"
    await ledger.audit("patch_made", target.name, note=patch.title, url=sent and sent.url)
    waiting = await suppressions.waiting_on(ledger.tx, target.name, set(patch.done))
    key = f"patch:{target.name}:{ledger.ctx.sign(patch.diff, sent and sent.ticket)[:12]}"
    message = suppression_text.patch(patch, sent, target, card.people([ledger.actor], estate))
    file = Attachment(f"{patch_kind.action}-{key.rpartition(':')[2][:6]}.patch", patch.diff)
    parent = f"card:{waiting[0].card}" if waiting else None
    await ledger.send(target.environment, Outgoing(message, key, parent))
    await ledger.send(
        target.environment, Outgoing(suppression_text.file(patch, file), f"{key}:file", key)
    )
    closed = []
    if sent and accepts and may_hold:
        accepted = [
            Suppression(
                target.name,
                address,
                Why.ACCEPTED,
                ledger.actor,
                sent=sent,
                despite=patch.weakens,
                taken=diffs,
            )
            for address, diffs in patch.taken.items()
        ]
        closed = await suppressions.add(ledger, accepted)
    return Amended(patch, sent, message, file, closed)
