"""What is said about approving the same change on many targets."""

from collections.abc import Sequence

from driftgate_core.messages import dependents, policies
from driftgate_core.messages.buttons import DIGEST_SHOWN
from driftgate_core.messages.message import (
    Block,
    Button,
    Line,
    Message,
    Tone,
    bullets,
    code,
    first_of,
    line,
    strong,
    text,
    verbatim,
)
from driftgate_core.messages.review import review, security
from driftgate_core.model import wording
from driftgate_core.model.proposal import Proposal
from driftgate_core.policy.rollout import AT_ONCE
from driftgate_core.text import clip, count, some

PACE = f"One runs first, then {AT_ONCE} at a time. They stop at the first that isn't verified."


def _numbers(proposals: Sequence[Proposal]) -> str:
    return some([f"#{each.id}" for each in proposals], 15)


def offer(
    members: Sequence[Proposal],
    left_out: Sequence[tuple[Proposal, str]],
    timing: Line,
    command: str,
) -> Message:
    first = members[0]
    listed = "\n".join(
        f"#{each.id} {clip(each.target, 50)} {each.plan.digest[:DIGEST_SHOWN]}" for each in members
    )
    blocks: list[Block] = [
        *security(first.plan.changes),
        *policies.results(first.plan),
        *review(dependents.plan_of(members), "Will change on each"),
        *dependents.on_card(members),
        text(strong("Targets and plans:")),
        verbatim(listed),
        text(PACE),
    ]
    if timing:
        blocks.append(text(strong("Starts: "), timing))
    if left_out:
        rows = [line(code(f"#{each.id}"), f" {clip(why, 200)}") for each, why in left_out]
        blocks += [text(strong("Left out:")), bullets(first_of(rows, 3))]
    return Message(
        title=f"The same change on {count(len(members), 'target')} ({first.environment})",
        tone=Tone.ATTENTION,
        blocks=tuple(blocks),
        buttons=(Button(f"Approve these {len(members)}", command, Tone.GOOD),),
    )


def confirmed(approved: Sequence[Proposal], pending: Sequence[Proposal], timing: Line) -> Message:
    blocks = []
    if approved:
        blocks.append(text(strong("Approved: "), f"{_numbers(approved)}. {PACE}"))
    if pending:
        blocks.append(text(strong("Need another approval: "), f"{_numbers(pending)}."))
    if timing:
        blocks.append(text(strong("Starts: "), timing))
    return Message(blocks=tuple(blocks))


def why_stopped(stopper: Proposal) -> str:
    return f"#{stopper.id} on {stopper.target} {wording.state_clause(stopper.state)}"


def stopped(stopper: Proposal, rest: Sequence[Proposal], approvers: tuple[str, ...]) -> Message:
    not_run = count(len(rest), "target")
    return Message(
        title=f"Rollout stopped at #{stopper.id} ({stopper.environment})",
        push=f"{stopper.environment}: rollout stopped at {stopper.target}, {not_run} not changed",
        tone=Tone.DANGER,
        blocks=(
            text(f"{why_stopped(stopper)}."),
            text(strong("Not run, and pending again: "), f"{_numbers(rest)}."),
        ),
        buttons=(Button(f"Show #{stopper.id}", f"show {stopper.id}"),),
        ping=approvers,
    )
