"""What is said about an approval for later."""

from collections.abc import Sequence

from driftgate_core.messages import plan_text
from driftgate_core.messages.message import (
    Button,
    Field,
    Form,
    Line,
    Message,
    Tone,
    code,
    line,
    strong,
    text,
    when,
)
from driftgate_core.model.estate import Environment, Estate
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.slot import Slot
from driftgate_core.policy.when import ALLOWANCE
from driftgate_core.text import clip, duration


def timing(slot: Slot) -> Line:
    """Give the time in the approver's zone, and the limit in the reader's."""
    return line(f"{slot.label}. It is skipped if it can't start by ", when(slot.end), ".")


def form(proposal: Proposal, environment: Environment, timezone: str) -> Form:
    window = ", or “in window” for the next maintenance window" if environment.windows else ""
    return Form(
        title=f"Approve #{proposal.id} for later",
        submit="Approve",
        command=f"approve {proposal.id}",
        blocks=(
            text(
                strong(f"{proposal.target} ({proposal.environment}): "),
                f"{plan_text.counts(proposal.plan.changes)}.",
            ),
            text(
                f"Say “at 02:00” or “in 2h”{window}. Times are in {timezone}. A run that is over "
                f"{duration(ALLOWANCE)} late for its time is skipped, and you are told."
            ),
        ),
        fields=(Field("when", "When?", example="in window" if window else "at 02:00"),),
    )


def withdraw_form(proposal: Proposal, slot: Slot) -> Form:
    return Form(
        title=f"Withdraw #{proposal.id}",
        submit="Withdraw",
        command=f"cancel {proposal.id} --approval",
        blocks=(text(f"It won't run at {slot.label}, and goes back to waiting for approval."),),
        fields=(),
    )


def skipped(proposal: Proposal, slot: Slot, approvers: Sequence[str], estate: Estate) -> Message:
    """Tell the approvers that a proposal, as it is now, didn't run or won't run at its time."""
    where = f"{proposal.target} ({proposal.environment})"
    why = proposal.note or (proposal.receipt.error if proposal.receipt else "")
    if proposal.state is State.DECLINED:
        why = f"It was declined: {why}" if why else "It was declined."
    step = "approve" if proposal.state is State.PENDING else "show"
    number = proposal.replaced_by or proposal.id
    return Message(
        title=f"#{proposal.id} Scheduled run skipped: {where}",
        push=f"{where}: #{proposal.id} was skipped, nothing was applied",
        tone=Tone.ATTENTION,
        blocks=(
            text(f"It was approved for {slot.label}. {clip(why, 500)}"),
            text(strong("Next: "), code(f"{step} {number}")),
        ),
        buttons=(Button(f"Show #{number}", f"show {number}"),),
        ping=estate.chat_accounts(approvers),
    )
