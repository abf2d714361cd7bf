"""What goes in a proposal's thread."""

from dataclasses import replace
from datetime import datetime

from driftgate_core.messages import card, plan_text, waits
from driftgate_core.messages.buttons import next_steps
from driftgate_core.messages.message import (
    Attachment,
    Message,
    Tone,
    say,
    strong,
    text,
    verbatim,
    when,
)
from driftgate_core.model import wording
from driftgate_core.model.estate import Estate
from driftgate_core.model.plan import Plan
from driftgate_core.model.proposal import Phase, Proposal, Receipt, State, Step, Vote
from driftgate_core.text import clip, duration, some

# Longer text goes as a file. This much fits in one message on every platform.
_INLINE = 1800
_MARKS = {None: "·", Step.STARTED: "▶", Step.DONE: "✓", Step.FAILED: "✗", Step.UNDONE: "·"}


def document(label: str, name: str, content: str) -> Message:
    if len(content) <= _INLINE:
        return Message(blocks=(text(strong(label)), verbatim(content)))
    return Message(blocks=(text(strong(label)),), attachment=Attachment(name, content))


def full_plan(plan: Plan, subject: str) -> Message:
    name = f"plan-{subject.lstrip('#')}.txt"
    return document(f"Full plan for {subject}", name, plan_text.whole(plan))


def output(proposal: Proposal, receipt: Receipt) -> Message:
    return document(f"Output of #{proposal.id}", f"output-{proposal.id}.txt", receipt.output)


def voted(proposal: Proposal, vote: Vote, estate: Estate) -> Message:
    did = "broke glass on" if vote.break_glass else "approved"
    by = card.people([vote.actor.account], estate)
    what = f"#{proposal.id} for {vote.slot.label}" if vote.slot else f"#{proposal.id}"
    if proposal.state is State.PENDING:
        return say(by, f" {did} {what}. It needs ", card.needs(proposal, estate))
    return say(by, f" {did} {what}.")


def reminder(proposal: Proposal, estate: Estate) -> Message:
    message = say(
        f"#{proposal.id} on {proposal.target} expires ",
        when(proposal.expires_at),
        " and still needs ",
        card.needs(proposal, estate),
        tone=Tone.ATTENTION,
    )
    return replace(message, ping=estate.environment(proposal.environment).ping)


def doing(proposal: Proposal) -> str:
    receipt = proposal.receipt
    if waiting := waits.waiting_for(proposal):
        return waiting
    if receipt is None:
        return "Waiting to start."
    if receipt.phase is Phase.PLANNING:
        return "Planning again, to check that it is still what was approved."
    if receipt.phase is Phase.UNDOING:
        return "It wasn't verified, so its undo steps are running."
    if receipt.phase is Phase.VERIFYING:
        return "Applied. Checking that it worked."
    done, busy = receipt.addresses(Step.DONE), receipt.addresses(Step.STARTED)
    now = f" Now: {some(busy, 3)}." if busy else ""
    planned = set(proposal.plan.addresses)
    return f"Applying: {len(planned.intersection(done)):,} of {len(planned):,} done.{now}"


def progress(proposal: Proposal, now: datetime) -> Message:
    started = proposal.receipt.started_at if proposal.receipt else now
    took = duration((proposal.ended_at or now) - started)
    if proposal.state.final:
        message = say(f"The run of #{proposal.id} ended after {took}.")
    else:
        message = say(f"#{proposal.id}, {took} in. {doing(proposal)}", tone=Tone.WORKING)
    if not (proposal.plan.script and proposal.receipt):
        return message
    steps = {**dict.fromkeys(proposal.plan.addresses), **proposal.receipt.steps}
    listed = "\n".join(f"{_MARKS[step]} {clip(name, 100)}" for name, step in steps.items())
    return replace(message, blocks=(*message.blocks, verbatim(listed)))


def result(proposal: Proposal, estate: Estate) -> Message:
    blocks = [
        text(strong(f"#{proposal.id} {wording.state(proposal.state)}")),
        *card.outcome(proposal, estate),
    ]
    if proposal.receipt and proposal.receipt.advice:
        blocks.append(verbatim(clip(proposal.receipt.advice, 1000)))
    buttons = tuple(next_steps(proposal))
    return Message(blocks=tuple(blocks), tone=card.HEADLINES[proposal.state][1], buttons=buttons)
