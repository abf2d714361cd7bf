"""Text for a target or an environment that was renamed, moved, repointed or removed."""

from collections.abc import Iterator, Sequence

from driftgate_core.messages import card
from driftgate_core.messages.message import (
    Line,
    Message,
    Tone,
    bullets,
    code,
    first_of,
    joined,
    line,
    strong,
    text,
)
from driftgate_core.model.calendar import Freeze
from driftgate_core.model.known import Leftovers, TargetEdit
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.suppression import Suppression
from driftgate_core.policy import gate
from driftgate_core.text import count, some

_MOST = 15


def notice(lines: Sequence[Line]) -> Message:
    rest = text(
        code("status"), " shows what needs a person, and ", code("history"), " each change."
    )
    blocks = (bullets(first_of(lines, _MOST)), *([rest] if len(lines) > _MOST else []))
    return Message("The configuration changed", blocks, Tone.ATTENTION)


def events(edit: TargetEdit) -> Iterator[tuple[str, str]]:
    """Yield the edit's audit events, each with its note."""
    old, new = edit.old, edit.new
    if edit.renamed:
        yield "target_renamed", f"it was {old.name}"
    if edit.moved:
        yield "target_moved", f"from {old.environment} to {new.environment}"
    if edit.repointed:
        yield "target_repointed", "its earlier scans no longer count"
    if new.removed and not old.removed:
        yield "target_removed", f"it may be {some(new.successors)} now" if new.successors else ""
    if old.removed and not new.removed:
        yield "target_restored", ""


def followed(edit: TargetEdit) -> Line:
    old, new = edit.old, edit.new
    renamed = line(" is now called ", strong(new.name)) if edit.renamed else ()
    also = " and" if edit.renamed and edit.moved else ""
    moved = f" has moved from {old.environment} to {new.environment}" if edit.moved else ""
    kept = ". Its findings, mutes and history came with it."
    return line(strong(old.name), renamed, also, moved, kept)


def repointed(target: str) -> Line:
    body = " has new settings that may point elsewhere, so its earlier scans no longer count."
    return line(strong(target), body)


def environment_renamed(old: str, new: str, freeze: Freeze | None) -> Line:
    frozen = line(" It stays frozen ", card.frozen(freeze)) if freeze else ()
    return line("The environment ", strong(old), " is now called ", strong(new), ".", frozen)


def environment_removed(name: str, freeze: Freeze) -> Line:
    return line(
        "The environment ",
        strong(name),
        " isn't in the configuration, but was frozen ",
        card.frozen(freeze),
        " To end that: ",
        code(f"unfreeze {name}"),
    )


def frozen(target: str, freeze: Freeze) -> Line:
    return line(
        strong(target),
        " is still frozen ",
        card.frozen(freeze),
        " To end that: ",
        code(f"unfreeze {target}"),
    )


def held(target: str, run: Proposal) -> Line:
    where = "" if run.target == target else f" on {run.target}, which may be the same thing"
    body = f" is held since #{run.id} was interrupted{where}. Check it, then "
    return line(strong(target), body, code(f"unlock {target}"))


def mutes_kept(target: str, suppressions: Sequence[Suppression]) -> Line:
    sources = some(list(dict.fromkeys(suppression.target for suppression in suppressions)))
    body = f" has been given {count(len(suppressions), 'mute')} from {sources}. If that is wrong: "
    return line(strong(target), body, code(f"unmute {target}"))


def leftovers(stored: Leftovers) -> Line:
    name = stored.target.name
    kept = {
        "dismiss": stored.findings and count(stored.findings, "open finding"),
        "unmute": stored.suppressions and count(stored.suppressions, "mute"),
        "unlock": stored.interrupted and f"the hold since #{stored.interrupted.id} was interrupted",
    }
    *most, last = [each for each in kept.values() if each]
    listed = f"{', '.join(most)} and {last}" if most else last
    commands = joined(code(f"{verb} {name}") for verb, each in kept.items() if each)
    body = f" isn't in the configuration, but still has {listed}. To clear that: "
    return line(strong(name), body, commands)


def expired(edit: TargetEdit, proposal: Proposal) -> str:
    new = edit.new
    if new.removed:
        return "Its target was removed from the configuration. Nothing was applied."
    now = f"{new.name} ({new.environment})"
    again = gate.repeat_command(proposal, new.name)
    return f"Its target is now {now}, so the plan needs a new review. Nothing was applied. " + (
        f"“{again}” proposes it again."
        if proposal.requester or proposal.resumes or not proposal.plan.order
        else "It is offered again while it is still needed."
    )
