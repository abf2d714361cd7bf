"""Counting drift by who made it and how, and how long it took to find."""

from collections import Counter
from statistics import median

from driftgate_core.model.edit import Edit, Via
from driftgate_core.model.plan import Cause
from driftgate_core.model.report import Author, DriftByAuthor, DriftRecord, TimeToDetect

_SEVERAL = "several"
# Stands for a write that is known to have happened, and that nothing recorded.
_UNRECORDED = Edit("", None)


def _possible_writes(finding: DriftRecord) -> tuple[Edit, ...]:
    """Return the writes that could explain a finding, including those with no record."""
    edits = finding.changed_by
    if finding.cause is Cause.BOTH and len({edit.via is Via.GIT for edit in edits}) == 1:
        # It has a commit and a hand edit behind it, and only one of the two is known.
        return (*edits, _UNRECORDED)
    return edits or (_UNRECORDED,)


def _author(edit: Edit) -> tuple[str, str | None]:
    """Return a name and its person. A name that merely reads like a person's stays apart."""
    return edit.person or edit.name or edit.actor, edit.person


def _seconds_to_detect(finding: DriftRecord) -> float | None:
    """Measure from the first write that could have made the finding, so as never to flatter.

    A commit has the time when it was written, which may be long before it reached the branch.
    """
    times = [
        edit.at
        for edit in finding.changed_by
        if edit.at and edit.at <= finding.opened_at and edit.via is not Via.GIT
    ]
    return (finding.opened_at - min(times)).total_seconds() if times else None


class DriftOrigins:
    def __init__(self) -> None:
        self._authors = Counter[tuple[str, str | None]]()
        self._several = self._unknown = 0
        self._ways = Counter[str]()
        self._waits: list[float] = []

    def add(self, finding: DriftRecord) -> None:
        writes = _possible_writes(finding)
        (name, person), *others = {_author(edit) for edit in writes}
        if others:
            self._several += 1
        elif name:
            self._authors[name, person] += 1
        else:
            self._unknown += 1
        via, *other_ways = {edit.via for edit in writes}
        self._ways[_SEVERAL if other_ways else via.value] += 1
        if (seconds := _seconds_to_detect(finding)) is not None:
            self._waits.append(seconds)

    def by_author(self) -> DriftByAuthor:
        authors = tuple(Author(*author, number) for author, number in self._authors.most_common())
        return DriftByAuthor(authors, self._several, self._unknown)

    def by_via(self) -> dict[str, int]:
        return {way: self._ways[way] for way in (*(via.value for via in Via), _SEVERAL)}

    def time_to_detect(self) -> TimeToDetect | None:
        waits = self._waits
        return TimeToDetect(median(waits), max(waits), len(waits)) if waits else None
