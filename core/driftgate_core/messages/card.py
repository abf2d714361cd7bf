"""A proposal's card, in the order someone on call needs it."""

from collections.abc import Iterable, Iterator

from driftgate_core.messages import (
    alert_links,
    authors,
    buttons,
    dependents,
    fights,
    health,
    ownership,
    plan_text,
    policies,
    questions,
    suppressions,
    waits,
)
from driftgate_core.messages import later as later_text
from driftgate_core.messages.message import (
    Block,
    Line,
    Message,
    Tone,
    bullets,
    code,
    first_of,
    footnote,
    joined,
    line,
    link,
    strong,
    text,
    verbatim,
    when,
    who,
)
from driftgate_core.messages.review import named, review, security
from driftgate_core.model import wording
from driftgate_core.model.actor import SYSTEM
from driftgate_core.model.calendar import Freeze
from driftgate_core.model.envelope import Tier
from driftgate_core.model.estate import Estate, Role
from driftgate_core.model.proposal import WAITING, Proposal, State, Step
from driftgate_core.model.severity import is_critical
from driftgate_core.policy import gate, later
from driftgate_core.text import clip, count, some

HEADLINES = {
    State.PENDING: ("Drift", Tone.ATTENTION),
    State.APPROVED: ("Approved", Tone.WORKING),
    State.RUNNING: ("Running", Tone.WORKING),
    State.VERIFIED: ("Fixed and verified", Tone.GOOD),
    State.UNVERIFIED: ("Applied but unverified", Tone.ATTENTION),
    State.FAILED: ("Failed", Tone.DANGER),
    State.INTERRUPTED: ("Interrupted", Tone.DANGER),
    State.PAUSED: ("Paused", Tone.ATTENTION),
    State.NOOP: ("Nothing to do", Tone.PLAIN),
    State.SUPERSEDED: ("Superseded", Tone.PLAIN),
    State.DECLINED: ("Declined", Tone.PLAIN),
    State.EXPIRED: ("Expired", Tone.PLAIN),
}
_ORDER_HEADLINES = {
    State.PENDING: "Proposed",
    State.VERIFIED: "Verified",
    State.UNVERIFIED: "Unverified",
    State.NOOP: "No need for",
}


def card(proposal: Proposal, estate: Estate, *, in_full: bool = False) -> Message:
    headline, tone = HEADLINES[proposal.state]
    plan = proposal.plan
    if plan.order:
        what = f"revert of #{proposal.reverts}" if proposal.reverts else plan.order.action
        what = f"rest of {what}" if proposal.resumes else what
        undone = proposal.receipt and proposal.receipt.undone
        headline = "Rolled back" if undone else _ORDER_HEADLINES.get(proposal.state, headline)
        headline = f"{headline} {what}"
    if proposal.state is State.PENDING and proposal.tier is Tier.BREAK_GLASS:
        tone = Tone.DANGER
    if proposal.state is State.PENDING and any(map(is_critical, proposal.cured)):
        tone = Tone.DANGER
    destroys = not plan.order and any(change.action.destroys for change in plan.changes)
    if proposal.state is State.PENDING and destroys:
        headline = "Drift, with a destroy"
    if proposal.state is State.PENDING and any(change.weakens for change in plan.changes):
        headline, tone = "Security drift", Tone.DANGER
    if proposal.state is State.PENDING and plan.denied_by:
        headline, tone = f"{headline}, denied by policy", Tone.DANGER
    if proposal.state is State.APPROVED and proposal.slot:
        headline = f"{headline} for later"
    headline = "Held back" if proposal.held else headline
    blocks = [*outcome(proposal, estate), *_timing(proposal, estate)]
    blocks += ownership.on_card([proposal], estate, in_full=in_full)
    if not proposal.state.final:
        blocks += security(plan.changes)
    if in_full or proposal.state is not State.SUPERSEDED:
        blocks += authors.on_card(proposal, in_full=in_full)
    if in_full or not proposal.state.final:
        blocks += policies.results(plan, in_full)
    blocks += fights.on_card(proposal, estate)
    if plan.order and (proposal.requesters or proposal.proposer != SYSTEM):
        by = people(proposal.requesters or [proposal.proposer], estate)
        blocks.append(text(strong("Asked by: "), by, ", with ", _repeat_command(proposal)))
    if agent_reason := proposal.claim:
        blocks.append(text(strong(f"{agent_reason.agent} claims: "), f"“{agent_reason.reason}”"))
    if not proposal.state.final:
        blocks += health.on_card(proposal.symptoms)
    elif proposal.cured and proposal.state is not State.NOOP:
        blocks.append(text(strong("For: "), f"{health.named(proposal.cured)}."))
    if proposal.state.final and not proposal.was_applied and not in_full:
        # Nobody should take a dead plan for a live one, or have to scroll past it.
        blocks.append(text(f"The plan was: {plan_text.counts(plan.changes)}."))
    else:
        label = "The plan" if proposal.state.final else "Will change"
        blocks += review(dependents.plan_of([proposal]), label, in_full)
    blocks += dependents.on_card([proposal], in_full=in_full)
    if not proposal.state.final:
        blocks += health.verified_by(proposal)
        blocks += suppressions.on_card(proposal.suppressed, estate)
        blocks += _declined_before(proposal, estate)
    if revision := (proposal.receipt and proposal.receipt.revision) or plan.revision:
        blocks.append(text(strong("Commit: "), link(revision.commit[:9], revision.url)))
    blocks += _approval_blocks(proposal, estate)
    if in_full or proposal.was_applied or not proposal.state.final:
        blocks += alert_links.on_card(proposal.symptoms, estate, in_full)
    envelope = wording.envelope(plan.envelope).capitalize()
    replaces = f" · replaces #{proposal.replaces}" if proposal.replaces else ""
    replaces = f" · continues #{proposal.resumes}" if proposal.resumes else replaces
    replaces += f" · came back after #{proposal.takes_card}" if proposal.takes_card else ""
    digest = plan.digest[: buttons.DIGEST_SHOWN]
    blocks.append(footnote(f"{envelope} · plan {digest}{replaces}", authors.in_footnote(proposal)))
    where = f"{proposal.target} ({proposal.environment})"
    return Message(
        title=f"#{proposal.id} {headline}: {where}",
        topic=f"#{proposal.id} {where}",
        tone=tone,
        blocks=tuple(blocks),
        buttons=tuple(buttons.on_card(proposal, estate)),
    )


def people(accounts: Iterable[str], estate: Estate, last: str = "and", most: int = 6) -> Line:
    names = [who(identity) for identity in dict.fromkeys(map(estate.identity, accounts))]
    if len(names) > most:
        names[most - 1 :] = line(f"{len(names) - most + 1} more")
    return line(joined(names[:-1]), f" {last} " if names[1:] else "", names[-1:])


def outcome(proposal: Proposal, estate: Estate) -> Iterator[Block]:
    """Yield why the proposal is in its state, what has changed, and what to do next."""
    note = clip(proposal.note, 500)
    if proposal.stopped_by:
        by = people([proposal.stopped_by], estate)
        if proposal.state is State.DECLINED:
            yield text("Declined by ", by, f": {note}" if note else ".")
            if not proposal.plan.order:
                again = "It isn't offered again until it changes. To bring it back: "
                yield text(again, _repeat_command(proposal))
            return
        yield text(by, " asked it to stop.")
    if note:
        yield text(note)
    yield from waits.on_card(proposal)
    if proposal.held:
        yield from suppressions.on_card(proposal.suppressed, estate)
    receipt = proposal.receipt
    if receipt and receipt.error:
        yield verbatim(clip(receipt.error, 700))
    if receipt and proposal.state in (State.FAILED, State.INTERRUPTED):
        yield _partial_changes(proposal)
    if receipt:
        yield from health.before_and_after(receipt)
    if proposal.replaced_by and proposal.state is not State.SUPERSEDED:
        yield text(f"The rest is #{proposal.replaced_by}.")
    if proposal.state is State.EXPIRED and _can_be_asked_again(proposal, estate):
        yield text("For a fresh proposal: ", _repeat_command(proposal))
    if proposal.unlocked_by:
        yield text(people([proposal.unlocked_by], estate), " has unlocked the target.")
    elif proposal.state is State.INTERRUPTED:
        unlock = code(f"unlock {proposal.target}")
        check = "checks that its tool has stopped and left no lock, and says "
        yield text("Nothing runs on this target until an approver ", check, unlock, ".")


def _timing(proposal: Proposal, estate: Estate) -> Iterator[Block]:
    if proposal.state not in WAITING:
        return
    if slot := later.agreed(proposal, estate):
        label = "Runs: " if proposal.slot else "Approvals so far are for: "
        yield text(strong(label), later_text.timing(slot))
    if proposal.slot and proposal.freeze:
        yield text(strong("Frozen "), frozen(proposal.freeze))
    if len(proposal.rollout) > 1:
        others = count(len(proposal.rollout) - 1, "other target")
        yield text(strong("Rollout: "), f"it takes turns with {others}, until one isn't verified.")


def _declined_before(proposal: Proposal, estate: Estate) -> Iterator[Block]:
    rows = [
        line(
            named(decline.addresses) if decline.addresses else "This was",
            " declined by ",
            people([decline.by], estate),
            f" in #{decline.number}",
            f": {clip(decline.reason, 200)}" if decline.reason else ".",
        )
        for decline in proposal.declines
    ]
    if rows:
        yield text(strong("Declined before:"))
        yield bullets(first_of(rows, 4))


def _can_be_asked_again(proposal: Proposal, estate: Estate) -> bool:
    target, order = estate.targets.get(proposal.target), proposal.plan.order
    if target is None:
        return False
    return (
        not order
        or bool(proposal.reverts)
        or any(action.name == order.action for action in target.actions)
    )


def _repeat_command(proposal: Proposal) -> Line:
    return line(code(gate.repeat_command(proposal)))


def _partial_changes(proposal: Proposal) -> Block:
    receipt = proposal.receipt
    if receipt is None or not proposal.was_applied:
        return text("The apply never began, so nothing was changed.")
    untouched = [
        change.address for change in proposal.plan.changes if change.address not in receipt.steps
    ]
    # A dead worker's last steps may not have been written down.
    rest = "Unknown" if proposal.state is State.INTERRUPTED else "Not started"
    groups = {
        "Done" if proposal.plan.script else "Changed": receipt.addresses(Step.DONE),
        "Begun, and may be partly changed": receipt.addresses(Step.STARTED, Step.FAILED),
        rest: untouched,
        "Left undone": receipt.addresses(Step.UNDONE),
    }
    return bullets(line(strong(f"{name}: "), named(each)) for name, each in groups.items() if each)


def frozen(freeze: Freeze) -> Line:
    source = f" by {freeze.source}'s freeze" if freeze.source else ""
    reason = f"{source}: {clip(freeze.reason, 200)}. Only break-glass runs."
    return line("until ", when(freeze.until), reason)


def _approval_blocks(proposal: Proposal, estate: Estate) -> Iterator[Block]:
    for actor in (vote.actor for vote in proposal.votes if vote.asked and not vote.actor.is_person):
        why = f"grants this to {actor.account}" if actor.is_agent else "schedules this"
        yield text(strong("Needed no approval: "), f"the configuration {why}.")
    if not proposal.state.final:
        yield from questions.on_card(proposal.questions, len(proposal.plan.changes), estate)
    if proposal.unattended:
        yield text(strong("Unattended: "), "autonomy is granted for this, and no brake stopped it.")
    if proposal.state is State.PENDING and proposal.brake:
        yield text(strong("Not run unattended: "), f"{proposal.brake}.")
    if proposal.state is State.PENDING and proposal.freeze:
        yield text(strong("Frozen "), frozen(proposal.freeze))
    if proposal.state is State.PENDING:
        yield text(
            strong("Needs: "), needs(proposal, estate), " Expires ", when(proposal.expires_at), "."
        )
    if approvers := [
        vote.actor.account for vote in proposal.votes if not vote.break_glass and not vote.implied
    ]:
        yield text(strong("Approved by: "), people(approvers, estate))
    for vote in proposal.votes:
        if vote.break_glass:
            by = people([vote.actor.account], estate)
            yield text(strong("Break-glass by: "), by, f", because: {clip(vote.reason, 200)}")


def needs(proposal: Proposal, estate: Estate) -> Line:
    """Describe who must still act before a pending proposal runs."""
    if denying := proposal.plan.denied_by:
        return line(
            f"a plan that passes the policy {some(denying, 3)}. Nobody can approve this one, or "
            f"break glass on it. {gate.way_past_denial(proposal)}"
        )
    status = gate.status(proposal, estate)
    if status.tier is Tier.BREAK_GLASS or status.overrides:
        role, noun = Role.BREAK_GLASS, "break-glass confirmation"
        have, needed = status.overrides, status.overrides_needed
    else:
        role, noun = Role.APPROVER, "approval"
        have, needed = status.approvals, status.approvals_needed
    wanted = count(max(1, needed - have), f"more {noun}" if have else noun)
    granted = estate.environment(proposal.environment).granted(role)
    if not granted:
        return line(f"{wanted}, but nobody is listed under “{role}”.")
    votes = [vote for vote in status.valid if vote.break_glass is (role is Role.BREAK_GLASS)]
    voted = {estate.identity(vote.actor.account) for vote in votes}
    remaining = gate.who_can_vote(proposal, estate, role)
    barred = set(map(estate.identity, granted)) - voted
    apart = " Votes from different platforms add up only for accounts listed under [people]."
    nobody = ", but nobody else is listed" + (" and self_approval is off" if barred else "")
    source = line(" from ", people(remaining, estate, "or")) if remaining else nobody
    return line(wanted, source, ".", apart if len(voted) > have else "")
