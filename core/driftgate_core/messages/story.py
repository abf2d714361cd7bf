"""The story of one finding, from what is stored about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from driftgate_core.messages import (
    authors,
    card,
    fights,
    health,
    ownership,
    plan_text,
    suppressions,
)
from driftgate_core.messages.message import (
    Block,
    Button,
    Line,
    Message,
    Tone,
    ago,
    code,
    line,
    section,
    strong,
    text,
    verbatim,
)
from driftgate_core.messages.rows import describe_cause, first_line
from driftgate_core.messages.rows import proposal as proposal_row
from driftgate_core.model import wording
from driftgate_core.model.estate import Estate
from driftgate_core.model.finding import Finding, FindingState, Remedy
from driftgate_core.model.plan import Change
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.suppression import Suppression
from driftgate_core.text import clip, count

_MOST_PROPOSALS = 5
_WITHOUT_A_FIX = {
    Remedy.RECURS: "It comes back after every fix, so scans leave it out until it changes.",
    Remedy.KEPT: "A revert put it back on purpose, so scans leave it out until it changes.",
    Remedy.OBSERVE: "This target is only observed, so it has to be mended by hand.",
    Remedy.PIPELINE: "It is new code, which the target's pipeline applies.",
    Remedy.NOTHING_TO_APPLY: "I have nothing to run for it. It closes when it is seen right.",
}


@dataclass(frozen=True)
class Story:
    finding: Finding
    # The closed findings at the same address before it, oldest first.
    earlier: Sequence[Finding]
    # The runs and declined proposals that were about it, newest first.
    tried: Sequence[Proposal]
    # The proposal that waits or runs for it now.
    current: Proposal | None
    suppression: Suppression | None


def outcome(proposal: Proposal, estate: Estate) -> Line:
    """Return what became of a proposal, in one line."""
    order, at = proposal.plan.order, proposal.ended_at or proposal.created_at
    by = line(" by ", card.people([proposal.stopped_by], estate)) if proposal.stopped_by else ()
    return line(
        strong(f"#{proposal.id}"),
        f" ({order.action if order else 'a fix'}) {wording.state_clause(proposal.state)}",
        by,
        ", ",
        ago(at),
        f": {first_line(proposal.note, 140)}" if proposal.note else "",
    )


def _ending(finding: Finding, at: datetime, estate: Estate) -> Line:
    if finding.dismissed_by:
        by = card.people([finding.dismissed_by], estate)
        return line("Nothing. It was dismissed by ", by, " ", ago(at), ", with no recovery seen.")
    return line("Nothing. It was closed ", ago(at), ".")


def next_step(story: Story, estate: Estate) -> tuple[Line, tuple[Button, ...]]:
    finding, name = story.finding, f"F{story.finding.id}"
    if finding.resolved_at:
        return _ending(finding, finding.resolved_at, estate), ()
    if story.current:
        show = Button(f"Show #{story.current.id}", f"show {story.current.id}")
        return proposal_row(story.current, estate), (show,)
    if story.suppression:
        reason = suppressions.why(story.suppression, estate)
        return line("It stays out of fixes: ", reason, "."), (Button("Unmute", f"unmute {name}"),)
    if finding.fought_by:
        return fights.in_row(finding)[1:], ()
    if finding.remedy in _WITHOUT_A_FIX:
        return line(_WITHOUT_A_FIX[finding.remedy]), ()
    offer = None if isinstance(finding.subject, Change) else finding.subject.offer
    what = offer.action if offer else "a fix"
    step = line("No proposal is waiting. ", code(f"fix {name}"), f" proposes {what}.")
    return step, (Button(f"Propose {what}", f"fix {name}"),)


def _what(finding: Finding) -> Iterator[Block]:
    if isinstance(subject := finding.subject, Change):
        past = finding.remedy is Remedy.NOTHING_TO_APPLY
        lead = "" if past else " The fix for it:"
        yield text(strong("Cause: "), f"{describe_cause(subject.cause)}.{lead}")
        yield verbatim(plan_text.short([subject], past=past))
        yield from authors.of_finding(finding)
    else:
        yield verbatim(health.evidence([subject]))


def _when(story: Story) -> Block:
    finding, earlier = story.finding, story.earlier
    return text(
        strong("Found "),
        ago(finding.opened_at),
        line(", and last seen right ", ago(finding.right_at)) if finding.right_at else (),
        ".",
        line(" It changed again ", ago(finding.changed_at), ".") if finding.changed_at else (),
        line(
            f" It has come back {count(len(earlier), 'time')} since it was first found ",
            ago(earlier[0].opened_at),
            ".",
        )
        if earlier
        else (),
        f" Not seen now: {first_line(finding.unseen)}" if finding.unseen else "",
    )


def message(story: Story, estate: Estate, notes: Sequence[Block]) -> Message:
    finding, target = story.finding, estate.targets.get(story.finding.target)
    where = target.where if target else finding.target or "no target"
    step, buttons = next_step(story, estate)
    blocks = (
        *_what(finding),
        _when(story),
        *section("So far", [outcome(each, estate) for each in story.tried], _MOST_PROPOSALS),
        text(strong("Next: "), step),
        *ownership.on_card([finding], estate, in_full=True),
        *notes,
    )
    tone = Tone.ATTENTION if finding.state is FindingState.OPEN else Tone.PLAIN
    return Message(f"F{finding.id}: {clip(finding.name, 80)} on {where}", blocks, tone, buttons)
