"""Drift that keeps coming back after a verified fix, and what to do about it."""

from collections.abc import Iterator, Sequence

from driftgate_core.messages.message import Block, Line, code, line, strong, text
from driftgate_core.model.estate import Estate
from driftgate_core.model.finding import Finding
from driftgate_core.model.proposal import WAITING, Proposal
from driftgate_core.text import some

_NAME = "A fight with another writer"


def _after(fixes: Sequence[int]) -> str:
    if len(fixes) == 1:
        return f"the verified fix #{fixes[0]}"
    return f"{len(fixes)} verified fixes, most recently #{fixes[-1]}"


def _advice(accept: str | None) -> Line:
    """Return what to do about a fight. `accept` is that verb's argument, where it is offered."""
    keep = (
        line("with ", code(f"accept {accept}")) if accept else line("by accepting it in the code")
    )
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
    target = estate.targets.get(proposal.target)
    addresses = [fight.address for fight in proposal.fights]
    fixes = sorted({number for fight in proposal.fights for number in fight.fixes})
    yield text(
        strong(f"{_NAME}: "),
        f"{some(addresses, 3)} came back after {_after(fixes)}. ",
        _advice(addresses[0] if target and "accept" in target.patch_verbs else None),
    )


def in_row(finding: Finding) -> Line:
    if not finding.fought_by:
        return ()
    came_back = f" it came back after {_after(finding.fought_by)}. "
    return line(". ", strong(f"{_NAME}:"), came_back, _advice(None))
