"""What the next person on call needs to know."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from driftgate_core.messages import (
    card,
    folded_rows,
    incidents,
    ownership,
    renames,
    rows,
    suppressions,
)
from driftgate_core.messages.message import (
    Line,
    Message,
    Tone,
    code,
    line,
    section,
    strong,
    text,
    when,
)
from driftgate_core.model import wording
from driftgate_core.model.calendar import Freeze
from driftgate_core.model.estate import Estate
from driftgate_core.model.finding import Finding
from driftgate_core.model.incident import Incident
from driftgate_core.model.proposal import Outline, Proposal
from driftgate_core.model.suppression import Suppression
from driftgate_core.text import clip, count, some

_MOST = 6


@dataclass(frozen=True)
class Shift:
    environments: tuple[str, ...]
    now: datetime
    incidents: Sequence[Incident]
    # The runs that may have left their targets partly changed.
    damaged: Sequence[tuple[Incident, Proposal]]
    held: Sequence[Proposal]
    waiting: Sequence[Outline]
    running: Sequence[Outline]
    # Those that no other list has, or that somebody has written on.
    findings: Sequence[Finding]
    # By environment, or by target where it has a freeze of its own.
    frozen: Mapping[str, Freeze]
    muted: Sequence[Suppression]
    declined: Sequence[Proposal]
    expiring_before: datetime

    @property
    def expiring(self) -> list[Proposal]:
        waiting = (each.proposal for each in self.waiting)
        soon = (each for each in waiting if each.expires_at <= self.expiring_before)
        return sorted(soon, key=lambda proposal: proposal.expires_at)


def message(shift: Shift, estate: Estate, *, in_full: bool) -> Message:
    sections = {
        "May be partly changed": [
            line(incidents.row(incident, estate), ownership.last_note(run))
            for incident, run in shift.damaged
        ],
        "Needs a person now": [incidents.row(incident, estate) for incident in shift.incidents],
        "Held": [renames.held(run.target, run) for run in shift.held],
        "Waiting for approval": [rows.outline(each, estate) for each in shift.waiting],
        "Approved or running": [rows.outline(each, estate) for each in shift.running],
        "About to expire": list(_expiring(shift)),
        "Open findings": [
            line(row, ".", ownership.in_row(finding, estate))
            for finding, row in folded_rows.of_findings(shift.findings, shift.now)
        ],
        "Frozen": [
            line(strong(name), " ", card.frozen(each)) for name, each in shift.frozen.items()
        ],
        "Muted": list(_muted(shift.muted, estate)),
        "Declined": [_declined(proposal, estate) for proposal in shift.declined],
    }
    blocks = [
        block
        for title, lines in sections.items()
        for block in section(title, lines, len(lines) if in_full else _MOST)
    ]
    needs_someone = shift.damaged or shift.incidents or shift.held or shift.waiting
    return Message(
        f"Handover: {some(shift.environments, 4)}",
        tuple(blocks or [text("Nothing is waiting, running, held, frozen, muted or declined.")]),
        Tone.ATTENTION if needs_someone else Tone.PLAIN,
    )


def _expiring(shift: Shift) -> Iterator[Line]:
    for proposal in shift.expiring:
        yield line(
            strong(f"#{proposal.id}"), f" on {proposal.target} expires ", when(proposal.expires_at)
        )
    ends = [
        each.until for each in shift.muted if each.until and each.until <= shift.expiring_before
    ]
    if ends:
        yield line(f"Snoozes on {count(len(ends), 'finding')} end, the first ", when(min(ends)))


def _muted(muted: Sequence[Suppression], estate: Estate) -> Iterator[Line]:
    """Yield one line for all that one command muted, since a storm has hundreds."""
    groups = defaultdict(list)
    for suppression in muted:
        groups[suppressions.why(suppression, estate)].append(suppression)
    for why, group in groups.items():
        targets = list(dict.fromkeys(each.target or "no target" for each in group))
        names = list(dict.fromkeys(wording.address(each.address) for each in group))
        yield line(strong(some(targets, 2)), " ", code(some(names, 2)), " ", why)


def _declined(proposal: Proposal, estate: Estate) -> Line:
    by = line(" by ", card.people([proposal.stopped_by], estate)) if proposal.stopped_by else ()
    reason = clip(proposal.note, 200) or "no reason was given"
    return line(strong(f"#{proposal.id}"), f" {proposal.target}, declined", by, f": {reason}")
