"""Rows for findings, where an alert that fires on many hosts must not crowd out the rest."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from driftgate_core.messages import rows, severities
from driftgate_core.messages.message import Line, line
from driftgate_core.model.finding import Finding, Remedy
from driftgate_core.model.symptom import Kind


def of_findings(findings: Iterable[Finding], now: datetime) -> Iterator[tuple[Finding, Line]]:
    """Yield each finding and its row, but only the first of the alerts that are alike."""
    groups: dict[object, list[Finding]] = {}
    for each in findings:
        is_special = each.owner or each.notes or each.unseen or each.remedy is Remedy.ACTION
        can_share = each.kind is Kind.ALERT and not is_special
        key = (each.target, each.name, severities.word(each.symptom)) if can_share else each.id
        groups.setdefault(key, []).append(each)
    for first, *others in groups.values():
        more = f"; {len(others):,} more like it" if others else ""
        yield first, line(rows.finding(first, now), more)
