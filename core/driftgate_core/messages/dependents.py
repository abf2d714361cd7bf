"""The other targets that read an output which a plan changes."""

from collections.abc import Iterator

from driftgate_core.messages.message import Block, code, line, strong, text
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.target import ScanResult
from driftgate_core.text import count, some

_MOST_NAMES = 8


def on_card(proposal: Proposal, *, in_full: bool) -> Iterator[Block]:
    names, hidden = proposal.dependent_targets, proposal.hidden_dependents
    if not (names or hidden) or (proposal.state.final and not proposal.was_applied):
        return
    readers = [some(names, len(names) if in_full else _MOST_NAMES)] if names else []
    if hidden:
        where = "another environment" if hidden == 1 else "other environments"
        readers.append(f"{count(hidden, 'target')} in {where}")
    after = "" if proposal.state.final else " A scan of each follows the run."
    yield text(strong("Changed outputs are read by: "), f"{', and '.join(readers)}.{after}")


def scanned(target: str, result: ScanResult) -> Block:
    see = () if result is ScanResult.CLEAN else line(" See ", code("status"))
    return text(strong(target), f" reads a changed output, so it was scanned: {result}.", see)
