"""Drift that keeps coming back after a verified fix, and what to do about it."""

from collections.abc import Iterator, Sequence

from driftgate_core.messages.message import Block, Line, code, line, strong, text
from driftgate_core.model.estate import Estate
from driftgate_core.model.proposal import WAITING, Proposal
from driftgate_core.model.target import Target
from driftgate_core.text import some

NAME = "fight with another writer"


def after(fixes: Sequence[int]) -> str:
    if len(fixes) == 1:
        return f"the verified fix #{fixes[0]}"
    return f"{len(fixes)} verified fixes, most recently #{fixes[-1]}"


def advice(target: Target | None, what: str) -> Line:
    """Return what to do about a fight. `what` is the argument for `accept`."""
    can_accept = target is not None and "accept" in target.patch_verbs
    keep = line("with ", code(f"accept {what}")) if can_accept else line("by changing the code")
    return line(
        "Another fix won't last. Find what writes it and stop that, keep its value ",
        keep,
        ", or add it to the target's ",
        code("ignore"),
        ".",
    )


def on_card(proposal: Proposal, estate: Estate) -> Iterator[Block]:
    if not proposal.fights or proposal.state not in WAITING:
        return
    addresses = [fight.address for fight in proposal.fights]
    fixes = sorted({number for fight in proposal.fights for number in fight.fixes})
    yield text(
        strong(f"A {NAME}: "),
        f"{some(addresses, 3)} came back after {after(fixes)}. ",
        advice(estate.targets.get(proposal.target), addresses[0]),
    )
