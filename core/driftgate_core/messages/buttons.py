"""A proposal's buttons."""

from collections.abc import Iterator, Sequence

from driftgate_core.messages import suppressions
from driftgate_core.messages.message import (
    Button,
    Tone,
)
from driftgate_core.messages.ownership import take_button
from driftgate_core.model.envelope import Tier
from driftgate_core.model.estate import Estate, Role
from driftgate_core.model.plan import Action
from driftgate_core.model.proposal import Proposal, ProposalSummary, State
from driftgate_core.policy import gate, later
from driftgate_core.text import count

DIGEST_SHOWN = 12
_STOPPED = (State.FAILED, State.INTERRUPTED, State.UNVERIFIED)


def _reference(proposal: Proposal) -> str:
    """Return the proposal's number and digest, for a button's command.

    The digest makes the button harmless if the number ever comes to mean something else.
    """
    return f"{proposal.id} --plan {proposal.plan.digest[:DIGEST_SHOWN]}"


def on_card(proposal: Proposal, estate: Estate) -> Iterator[Button]:
    reference = _reference(proposal)
    if proposal.state is State.PENDING:
        status = gate.status(proposal, estate)
        typed = gate.break_glass_command(proposal)
        break_glass = Button("Break glass…", f"break-glass {reference}", Tone.DANGER, typed)
        if status.denied:
            yield Button("Check again", f"scan {proposal.target}")
        elif status.tier is not Tier.BREAK_GLASS:
            yield from _approve_buttons(proposal, estate)
        elif safe := proposal.plan.safe:
            label = f"Propose only the {count(len(safe), 'safe change').removeprefix('1 ')}"
            yield Button(label, f"fix --safe #{reference}", Tone.GOOD)
        yield Button("Decline…", f"decline {reference}")
        allowlist = estate.environment(proposal.environment).granted(Role.BREAK_GLASS)
        can_skip = allowlist and (status.approvals_needed > 1 or proposal.freeze)
        if not status.denied and (status.tier is Tier.BREAK_GLASS or can_skip):
            yield break_glass
        if proposal.symptoms:
            yield Button("Why", f"why #{proposal.id}")
        if not proposal.owner:
            yield take_button(f"#{proposal.id}")
        if not proposal.plan.order:
            yield from _other_drift_buttons(proposal, estate)
    elif not proposal.state.final:
        if not proposal.stopped_by:
            yield Button("Cancel…", f"cancel {reference}", Tone.DANGER)
    elif (
        proposal.state in (*_STOPPED, State.EXPIRED)
        and not proposal.plan.order
        and proposal.target in estate.targets
    ):
        yield Button("Scan again", f"scan {proposal.target}")
    yield from next_steps(proposal)


def _approve_buttons(proposal: Proposal, estate: Estate) -> Iterator[Button]:
    reference = _reference(proposal)
    if later.agreed(proposal, estate):
        yield Button("Approve for that time", f"approve {reference}", Tone.GOOD)
    elif not proposal.freeze:
        yield Button("Approve", f"approve {reference}", Tone.GOOD)
    yield Button("Approve for later…", f"approve {reference} later", form_only=True)
    if proposal.wave or proposal.rollout:
        yield Button("Approve all alike…", f"approve {reference} --alike")


def on_wave(members: Sequence[ProposalSummary]) -> tuple[Button, ...]:
    """Return the summary's button. It only shows a list, which has a button of its own."""
    pending = [each.id for each in members if each.state is State.PENDING]
    return (Button("Approve all alike…", f"approve {pending[0]} --alike"),) if pending else ()


def _other_drift_buttons(proposal: Proposal, estate: Estate) -> Iterator[Button]:
    """Yield the buttons that deal with drift without fixing it."""
    name, shown = proposal.target, f"#{_reference(proposal)}"
    # No patch brings back the manifest of an orphan.
    only_orphans = all(
        change.action is Action.DELETE and change.remembered for change in proposal.plan.changes
    )
    if name in estate.targets and "accept" in estate.targets[name].patch_verbs and not only_orphans:
        yield Button("Accept into code", f"accept {shown}")
    yield from suppressions.buttons(shown)


def next_steps(proposal: Proposal) -> Iterator[Button]:
    stopped = proposal.state in _STOPPED
    if stopped and not proposal.replaced_by and proposal.receipt and proposal.receipt.rest:
        yield Button("Propose the rest", f"resume {_reference(proposal)}")
    if proposal.state.final and proposal.receipt and proposal.receipt.inverse:
        yield Button("Revert…", f"revert {_reference(proposal)}")
