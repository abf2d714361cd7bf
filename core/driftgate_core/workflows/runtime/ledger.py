"""The one place where a proposal's change, its audit event and its messages are written."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import card, notices, thread
from driftgate_core.messages import later as later_text
from driftgate_core.messages.message import Message
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.audit import Event
from driftgate_core.model.proposal import NEXT, Proposal, State, Vote
from driftgate_core.model.slot import Slot
from driftgate_core.policy import gate, later
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.runtime import proposal_incidents
from driftgate_core.workflows.runtime.recorder import Recorder

log = logging.getLogger(__name__)
# A plan that differs at every scan mustn't fill the channel.
MAX_BROADCAST_REPLACEMENTS = 2
# How many addresses one audit event lists.
MAX_AUDITED_ADDRESSES = 100


async def load(reader: Reader, number: int) -> Proposal:
    """Read a proposal that is known to have existed."""
    proposal = await reader.proposals.get(number)
    if proposal is None:
        raise Refusal(Code.NOT_FOUND, f"#{number} is older than history_retention, and is gone.")
    return proposal


async def latest(reader: Reader, proposal: Proposal) -> Proposal:
    """Return the last proposal in the chain of replacements that starts at this one."""
    while proposal.replaced_by:
        proposal = await load(reader, proposal.replaced_by)
    return proposal


def _reminder(proposal: Proposal) -> str:
    return f"reminder:{proposal.id}"


class Ledger(Recorder):
    async def add(self, proposal: Proposal) -> Proposal:
        proposal = await self.tx.proposals.add(proposal)
        asked = {"note": gate.repeat_command(proposal)} if proposal.plan.order else {}
        await self._audit(
            proposal, "proposed", tier=proposal.tier, digest=proposal.plan.digest, **asked
        )
        await self.publish(proposal)
        await proposal_incidents.proposed(self, proposal)
        return proposal

    async def amend(self, proposal: Proposal, event: str, **detail: Any) -> None:
        """Record something that happened to a proposal without changing its state."""
        await self.tx.proposals.save(proposal, was=proposal.state)
        await self._audit(proposal, event, **detail)
        await self._card(proposal)

    async def move(self, proposal: Proposal, state: State, note: str = "") -> Proposal:
        if state not in NEXT.get(proposal.state, ()):
            raise ValueError(f"proposal {proposal.id} can't go from {proposal.state} to {state}")
        moved = replace(
            proposal, state=state, note=note, ended_at=self.now if state.final else None
        )
        moved = later.after_move(moved, self.ctx.estate.environment(moved.environment), self.now)
        await self.tx.proposals.save(moved, was=proposal.state)
        event = "reopened" if state is State.PENDING else state.value
        await self._audit(moved, event, **({"note": note} if note else {}))
        await self._card(moved)
        if proposal.state is State.PENDING and not proposal.remind_at:
            channels = self.ctx.estate.environment(moved.environment).channels
            await self.tx.outbox.withdraw(channels, _reminder(moved))
        if moved.receipt:
            await self.show_progress(moved)
            if moved.receipt.output:
                await self.reply(moved, thread.output(moved, moved.receipt))
        paged = await proposal_incidents.moved(self, moved, proposal.state)
        if state.final or state is State.PENDING:
            result = Outgoing(
                thread.result(moved, self.ctx.estate),
                key=f"result:{moved.id}" if state.final else None,
                parent=f"card:{moved.card}",
                # It must be seen even by someone who doesn't have the thread open.
                broadcast=state is State.UNVERIFIED and not paged,
                is_result=state.final and not paged and state is not State.SUPERSEDED,
            )
            await self.send(moved.environment, result)
        if proposal.slot and later.was_skipped(proposal, moved):
            await self._tell_approvers(moved, proposal.slot, proposal.scheduled_by)
        elif proposal.state is State.PENDING and state.final:
            timed = {vote.actor.account: vote.slot for vote in proposal.votes if vote.slot}
            if timed:
                await self._tell_approvers(moved, next(iter(timed.values())), list(timed))
        return moved

    async def _tell_approvers(self, moved: Proposal, slot: Slot, approvers: Sequence[str]) -> None:
        """Say that a run for later was skipped. Whoever withdrew or declined it knows already."""
        knows = moved.state in (State.PENDING, State.DECLINED)
        own = self.ctx.estate.accounts_of(self.actor) if knows else ()
        if others := [account for account in approvers if account not in own]:
            notice = later_text.skipped(moved, slot, others, self.ctx.estate)
            await self.send(moved.environment, Outgoing(notice))

    async def remind(self, proposal: Proposal) -> None:
        """Remind the approvers.

        If the proposal is decided before that is sent, nobody is pinged.
        """
        await self.amend(replace(proposal, remind_at=None), "reminded")
        await self.reply(proposal, thread.reminder(proposal, self.ctx.estate), _reminder(proposal))

    async def catch_up(self, channel: str, proposal: Proposal) -> None:
        """Show one channel a proposal that was moved by a process that doesn't know the channel."""
        estate, key = self.ctx.estate, f"card:{proposal.card}"
        await self.post([channel], Outgoing(card.card(proposal, estate), key, card_of=proposal.id))
        for vote in (each for each in proposal.votes if not each.implied):
            for outgoing in self._vote_messages(proposal, vote):
                await self.post([channel], outgoing)
        if proposal.state.final:
            result = Outgoing(thread.result(proposal, estate), f"result:{proposal.id}", parent=key)
            await self.post([channel], result)

    async def announce(self, proposal: Proposal, vote: Vote) -> None:
        for outgoing in self._vote_messages(proposal, vote):
            await self.send(proposal.environment, outgoing)
        await proposal_incidents.voted(self, proposal)

    def _vote_messages(self, proposal: Proposal, vote: Vote) -> Iterator[Outgoing]:
        estate = self.ctx.estate
        key = f"vote:{proposal.id}:{vote.actor.account}:{vote.break_glass}:{vote.at.isoformat()}"
        yield Outgoing(thread.voted(proposal, vote, estate), key, parent=f"card:{proposal.card}")
        if vote.break_glass:
            yield Outgoing(notices.break_glass(proposal, vote, estate), f"announced:{key}")

    async def publish(self, proposal: Proposal) -> None:
        """Give the card and plan to every channel that doesn't have them as they are now."""
        await self._card(proposal)
        plan = thread.full_plan(proposal.plan, f"#{proposal.id}")
        await self.reply(proposal, plan, key=f"plan:{proposal.id}")

    async def show_progress(self, proposal: Proposal) -> None:
        message = thread.progress(proposal, self.now)
        await self.reply(proposal, message, key=f"progress:{proposal.id}")

    async def reply(
        self, proposal: Proposal, message: Message, key: str | None = None, broadcast: bool = False
    ) -> None:
        outgoing = Outgoing(message, key, parent=f"card:{proposal.card}", broadcast=broadcast)
        await self.send(proposal.environment, outgoing)

    async def _card(self, proposal: Proposal) -> None:
        number = proposal.replaces or proposal.resumes
        earlier = await self.tx.proposals.get(number) if number else None
        parent = f"card:{earlier.card}" if earlier else proposal.under
        broadcast = proposal.churn <= MAX_BROADCAST_REPLACEMENTS
        if proposal.wave:
            parent = f"wave:{proposal.wave}"
            broadcast = broadcast and any(change.weakens for change in proposal.plan.changes)
            summary = notices.wave(
                proposal.environment, await self.tx.proposals.in_wave(proposal.wave)
            )
            await self.send(proposal.environment, Outgoing(summary, parent))
        outgoing = Outgoing(
            card.card(proposal, self.ctx.estate),
            key=f"card:{proposal.card}",
            parent=parent,
            broadcast=broadcast,
            card_of=proposal.id,
        )
        await self.send(proposal.environment, outgoing)

    async def _audit(self, proposal: Proposal, event: str, **detail: Any) -> None:
        if any(vote.break_glass for vote in proposal.votes):
            detail["break_glass"] = True
        if proposal.unattended:
            detail["unattended"] = True
        about = {"proposal": proposal.id, "target": proposal.target}
        log.info("#%s on %s: %s (%s)", proposal.id, proposal.target, event, self.actor, extra=about)
        await self.tx.audit.add(
            Event(self.now, self.actor, event, proposal.target, proposal.id, detail)
        )
