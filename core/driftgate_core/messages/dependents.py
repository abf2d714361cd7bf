"""The other targets that read an output which a plan changes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from driftgate_core.messages.message import Block, code, line, strong, text
from driftgate_core.model.plan import Plan
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.target import ScanResult
from driftgate_core.text import count, some

_MOST_NAMES = 8


def _with_readers(proposals: Sequence[Proposal]) -> list[Proposal]:
    return [each for each in proposals if each.dependent_targets or each.hidden_dependents]


def plan_of(proposals: Sequence[Proposal]) -> Plan:
    """Return their plan for review, with a blast radius that doesn't deny its readers."""
    plan = proposals[0].plan
    if plan.reach or not _with_readers(proposals):
        return plan
    return replace(plan, reach="nothing else here, but other targets read the changed outputs.")


def on_card(proposals: Sequence[Proposal], *, in_full: bool = False) -> Iterator[Block]:
    """Yield the readers of one proposal, or of several that make the same change."""
    read = [each for each in _with_readers(proposals) if each.was_applied or not each.state.final]
    if not read:
        return
    names = list(dict.fromkeys(name for each in read for name in each.dependent_targets))
    readers = [some(names, len(names) if in_full else _MOST_NAMES)] if names else []
    if hidden := [each.hidden_dependents for each in read if each.hidden_dependents]:
        # Only their number is stored, so those of several proposals may be the same ones.
        at_least = "at least " if hidden[1:] else ""
        where = "another environment" if hidden == [1] else "other environments"
        readers.append(f"{at_least}{count(max(hidden), 'target')} in {where}")
    after = "" if read[0].state.final else " A scan of each follows the run."
    yield text(strong("Changed outputs are read by: "), f"{', and '.join(readers)}.{after}")


def scanned(target: str, result: ScanResult) -> Block:
    see = () if result is ScanResult.CLEAN else line(" See ", code("status"))
    return text(strong(target), f" reads a changed output, so it was scanned: {result}.", see)
