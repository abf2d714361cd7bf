"""A proposal's card, in the order someone on call needs it."""

from collections.abc import Iterable, Iterator, Sequence

from driftgate_core.messages import health, holds, plan_text
from driftgate_core.messages.message import (
    Block,
    Button,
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
from driftgate_core.model.actor import SYSTEM
from driftgate_core.model.calendar import Freeze
from driftgate_core.model.envelope import Reversibility, Tier
from driftgate_core.model.estate import Estate, Role
from driftgate_core.model.plan import Action, Change, Plan, Script
from driftgate_core.model.proposal import Proposal, State, Step
from driftgate_core.policy import gate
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
_TREE_LINES = 12
_MOST_FLAGS = 4
_SCRIPT_SIZE = 2500
_UNDO = {
    Reversibility.LOSSLESS: "Nothing is lost.",
    Reversibility.SELF_HEALING: "It heals by itself.",
    Reversibility.RECOVERABLE: "Can be undone by hand.",
    Reversibility.IRREVERSIBLE: "Cannot be undone.",
}
DIGEST_SHOWN = 12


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
    if proposal.state is State.PENDING and any(change.weakens for change in plan.changes):
        headline, tone = "Security drift", Tone.DANGER
    headline = "Held back" if proposal.held else headline
    blocks = list(outcome(proposal, estate))
    if not proposal.state.final:
        blocks += security(plan.changes)
    if plan.order and (proposal.requester or proposal.proposer != SYSTEM):
        by = people([proposal.requester or proposal.proposer], estate)
        blocks.append(text(strong("Asked by: "), by, ", with ", _fix(proposal)))
    if claim := proposal.claim:
        blocks.append(text(strong(f"{claim.agent} claims: "), f"“{claim.reason}”"))
    if not proposal.state.final:
        blocks += health.on_card(proposal.symptoms)
    elif proposal.cured and proposal.state is not State.NOOP:
        blocks.append(text(strong("For: "), f"{health.named(proposal.cured)}."))
    if proposal.state.final and not proposal.was_applied and not in_full:
        # Nobody should take a dead plan for a live one, or have to scroll past it.
        blocks.append(text(f"The plan was: {plan_text.counts(plan.changes)}."))
    else:
        blocks += review(plan, "The plan" if proposal.state.final else "Will change", in_full)
    if not proposal.state.final:
        blocks += holds.on_card(proposal.asides, estate)
    if revision := (proposal.receipt and proposal.receipt.revision) or plan.revision:
        blocks.append(text(strong("Commit: "), link(revision.commit[:9], revision.url)))
    blocks += _people(proposal, estate)
    envelope = f"{plan.envelope.reversibility} / {plan.envelope.impact}"
    replaces = f" · replaces #{proposal.replaces}" if proposal.replaces else ""
    replaces = f" · continues #{proposal.resumes}" if proposal.resumes else replaces
    replaces += f" · came back after #{proposal.takes_card}" if proposal.takes_card else ""
    blocks.append(footnote(f"{envelope} · plan {plan.digest[:DIGEST_SHOWN]}{replaces}"))
    return Message(
        title=f"#{proposal.id} {headline}: {proposal.target} ({proposal.environment})",
        tone=tone,
        blocks=tuple(blocks),
        buttons=tuple(_buttons(proposal, estate)),
    )


def security(changes: Sequence[Change]) -> Iterator[Block]:
    """Whatever shows these changes leads with this."""
    for label, rows in (
        ("Security, as it is now:", [(it.address, said) for it in changes for said in it.weakens]),
        (
            "Security, if this runs:",
            [(it.address, said) for it in changes for said in it.fix_weakens],
        ),
    ):
        if rows:
            yield text(strong(label))
            listed = [line(f"{clip(said, 300)} on ", code(clip(it, 80))) for it, said in rows]
            yield bullets(first_of(listed, _MOST_FLAGS))


def review(plan: Plan, label: str, in_full: bool = False) -> Iterator[Block]:
    """What drifted, what would change, what else it touches, and the way back."""
    if plan.caution:
        yield text(strong("Take care: "), plan.caution)
    if plan.script:
        yield from _runbook(plan, plan.script, in_full)
        return
    if not plan.order:
        yield text(strong("Found: "), f"{plan_text.causes(plan)}.")
    yield text(strong(f"{label}: "), f"{plan_text.counts(plan.changes)}.")
    yield verbatim(plan_text.whole(plan) if in_full else plan_text.short(plan.changes))
    if plan.only:
        asked = set(plan.only)
        pulled = [change.address for change in plan.changes if change.address not in asked]
        also = line(" It also pulls in ", _names(pulled), ".") if pulled else ()
        yield text(strong("Partial fix: "), "other drift on this target is left alone.", also)
    if plan.side_effects:
        runs = all(each.action is Action.INVOKE for each in plan.side_effects)
        yield text(
            strong("Also runs: " if runs else "Also changes: "),
            _names([each.address for each in plan.side_effects]),
        )
    if plan.unchecked:
        yield text(strong("Runs without a preview: "), some(plan.unchecked, 3))
    if plan.tree:
        yield text(strong("Blast radius: "), plan.reach)
        yield verbatim(_first_lines(plan.tree))
    elif plan.dependents:
        verb = "depends" if len(plan.dependents) == 1 else "depend"
        others = f"{count(len(plan.dependents), 'other')} {verb} on this: "
        yield text(strong("Blast radius: "), others, _names(plan.dependents))
    else:
        yield text(
            strong("Blast radius: "), plan.reach or f"nothing else that {plan.tool} knows of."
        )
    yield from _way_back(plan)


def _first_lines(lines: Sequence[str]) -> str:
    rest = len(lines) - _TREE_LINES
    more = [f"… and {count(rest, 'more line')}"] * (rest > 0)
    return "\n".join([*(clip(it, 100) for it in lines[:_TREE_LINES]), *more])


def _runbook(plan: Plan, script: Script, in_full: bool) -> Iterator[Block]:
    yield text(strong("Runbook: "), plan.reach)
    if script.preface:
        yield verbatim("\n".join(script.preface) if in_full else _first_lines(script.preface))
    steps = plan_text.script(plan, script)
    fits = in_full or len(steps) <= _SCRIPT_SIZE
    yield verbatim(steps if fits else clip(steps, _SCRIPT_SIZE))
    if not fits:
        yield text(strong("Cut short: "), "read the rest in the thread before you approve.")
    yield from _way_back(plan)


def _way_back(plan: Plan) -> Iterator[Block]:
    by_revert = plan.revertible and plan.envelope.reversibility is Reversibility.RECOVERABLE
    undo = "Can be undone from here." if by_revert else _UNDO[plan.envelope.reversibility]
    if plan.revert or plan.revertible:
        yield text(strong("Way back: "), " ".join([undo, *plan.revert]))


def _names(names: Sequence[str], most: int = 4) -> Line:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return line(joined(code(clip(name, 80)) for name in names[:most]), rest)


def people(accounts: Iterable[str], estate: Estate, last: str = "and", most: int = 6) -> Line:
    names = [who(identity) for identity in dict.fromkeys(map(estate.identity, accounts))]
    if len(names) > most:
        names[most - 1 :] = line(f"{len(names) - most + 1} more")
    return line(joined(names[:-1]), f" {last} " if names[1:] else "", names[-1:])


def outcome(proposal: Proposal, estate: Estate) -> Iterator[Block]:
    """Why the proposal is in its state, what is known to have changed, and what to do next."""
    note = clip(proposal.note, 500)
    if proposal.stopped_by:
        by = people([proposal.stopped_by], estate)
        if proposal.state is State.DECLINED:
            yield text("Declined by ", by, f": {note}" if note else ".")
            if not proposal.plan.order:
                again = "It isn't offered again until it changes. To bring it back: "
                yield text(again, _fix(proposal))
            return
        yield text(by, " asked it to stop.")
    if note:
        yield text(note)
    if proposal.held:
        yield from holds.on_card(proposal.asides, estate)
    receipt = proposal.receipt
    if receipt and receipt.error:
        yield verbatim(clip(receipt.error, 700))
    if receipt and proposal.state in (State.FAILED, State.INTERRUPTED):
        yield _damage(proposal)
    if receipt:
        yield from health.before_and_after(receipt)
    if proposal.replaced_by and proposal.state is not State.SUPERSEDED:
        yield text(f"The rest is #{proposal.replaced_by}.")
    if proposal.state is State.EXPIRED:
        yield text("For a fresh proposal: ", _fix(proposal))
    if proposal.unlocked_by:
        yield text(people([proposal.unlocked_by], estate), " has unlocked the target.")
    elif proposal.state is State.INTERRUPTED:
        unlock = code(f"unlock {proposal.target}")
        yield text("Nothing runs on this target until an approver checks it and says ", unlock, ".")


def _fix(proposal: Proposal) -> Line:
    return line(code(gate.again(proposal)))


def _damage(proposal: Proposal) -> Block:
    receipt = proposal.receipt
    if receipt is None or not proposal.was_applied:
        return text("The apply never began, so nothing was changed.")
    untouched = [
        each.address for each in proposal.plan.changes if each.address not in receipt.steps
    ]
    # A dead worker's last steps may not have been written down.
    rest = "Unknown" if proposal.state is State.INTERRUPTED else "Not started"
    groups = {
        "Done" if proposal.plan.script else "Changed": receipt.addresses(Step.DONE),
        "Begun, and may be partly changed": receipt.addresses(Step.STARTED, Step.FAILED),
        rest: untouched,
    }
    return bullets(line(strong(f"{name}: "), _names(each)) for name, each in groups.items() if each)


def frozen(freeze: Freeze) -> Line:
    return line(
        "until ", when(freeze.until), f": {clip(freeze.reason, 200)}. Only break-glass runs."
    )


def _people(proposal: Proposal, estate: Estate) -> Iterator[Block]:
    for actor in (vote.actor for vote in proposal.votes if vote.asked and not vote.actor.is_person):
        why = f"grants this to {actor.account}" if actor.is_agent else "schedules this"
        yield text(strong("Needed no approval: "), f"the configuration {why}.")
    if proposal.unattended:
        yield text(strong("Unattended: "), "autonomy is granted for this, and no brake held.")
    if proposal.state is State.PENDING and proposal.brake:
        yield text(strong("Not run unattended: "), f"{proposal.brake}.")
    if proposal.state is State.PENDING and proposal.freeze:
        yield text(strong("Frozen "), frozen(proposal.freeze))
    if proposal.state is State.PENDING:
        yield text(
            strong("Needs: "), needs(proposal, estate), " Expires ", when(proposal.expires_at), "."
        )
    if approvers := [
        it.actor.account for it in proposal.votes if not it.break_glass and not it.implied
    ]:
        yield text(strong("Approved by: "), people(approvers, estate))
    for vote in proposal.votes:
        if vote.break_glass:
            by = people([vote.actor.account], estate)
            yield text(strong("Break-glass by: "), by, f", because: {clip(vote.reason, 200)}")


def needs(proposal: Proposal, estate: Estate) -> Line:
    """Who must still act before a pending proposal runs."""
    standing = gate.standing(proposal, estate)
    if standing.tier is Tier.BREAK_GLASS or standing.overrides:
        role, noun = Role.BREAK_GLASS, "break-glass confirmation"
        have, needed = standing.overrides, standing.overrides_needed
    else:
        role, noun = Role.APPROVER, "approval"
        have, needed = standing.approvals, standing.approvals_needed
    wanted = count(max(1, needed - have), f"more {noun}" if have else noun)
    granted = estate.environment(proposal.environment).granted(role)
    if not granted:
        return line(f"{wanted}, but nobody is listed under “{role}”.")
    votes = [vote for vote in standing.valid if vote.break_glass is (role is Role.BREAK_GLASS)]
    voted = {estate.identity(vote.actor.account) for vote in votes}
    barred = {
        name for name in granted if role is Role.APPROVER and gate.is_own(name, proposal, estate)
    }
    left = sorted(name for name in granted - barred if estate.identity(name) not in voted)
    apart = " Votes from different platforms add up only for accounts listed under [people]."
    nobody = ", but nobody else is listed" + " and self_approval is off" * bool(barred)
    source = line(" from ", people(left, estate, "or")) if left else nobody
    return line(wanted, source, ".", apart if len(voted) > have else "")


def _this(proposal: Proposal) -> str:
    """The digest makes a button harmless if its number ever comes to mean something else."""
    return f"{proposal.id} --plan {proposal.plan.digest[:DIGEST_SHOWN]}"


def _buttons(proposal: Proposal, estate: Estate) -> Iterator[Button]:
    this = _this(proposal)
    if proposal.state is State.PENDING:
        standing = gate.standing(proposal, estate)
        typed = gate.break_glass_command(proposal)
        glass = Button("Break glass…", f"break-glass {this}", Tone.DANGER, typed)
        if standing.tier is not Tier.BREAK_GLASS:
            if not proposal.freeze:
                yield Button("Approve", f"approve {this}", Tone.GOOD)
        elif safe := proposal.plan.safe:
            label = f"Propose only the {count(len(safe), 'safe change').removeprefix('1 ')}"
            yield Button(label, f"fix {proposal.target} --safe", Tone.GOOD)
        yield Button("Decline…", f"decline {this}")
        allowlist = estate.environment(proposal.environment).granted(Role.BREAK_GLASS)
        if standing.tier is Tier.BREAK_GLASS or (
            allowlist and (standing.approvals_needed > 1 or proposal.freeze)
        ):
            yield glass
        if not proposal.plan.order:
            yield from other_ways(proposal.target, estate)
    elif not proposal.state.final:
        if not proposal.stopped_by:
            yield Button("Cancel…", f"cancel {this}", Tone.DANGER)
    elif not proposal.plan.order and proposal.state in (
        State.FAILED,
        State.INTERRUPTED,
        State.UNVERIFIED,
        State.EXPIRED,
    ):
        yield Button("Scan again", f"scan {proposal.target}")
    yield from next_steps(proposal)


def other_ways(name: str, estate: Estate) -> Iterator[Button]:
    """What can be done about a target's drift besides fixing it."""
    if name in estate.targets and "accept" in estate.targets[name].amendments:
        yield Button("Accept into code", f"accept {name}")
    yield from holds.buttons(name)


def next_steps(proposal: Proposal) -> Iterator[Button]:
    stopped = proposal.state in (State.FAILED, State.INTERRUPTED, State.UNVERIFIED)
    if stopped and not proposal.replaced_by and proposal.receipt and proposal.receipt.rest:
        yield Button("Propose the rest", f"resume {_this(proposal)}")
    if proposal.state.final and proposal.receipt and proposal.receipt.inverse:
        yield Button("Revert…", f"revert {_this(proposal)}")
