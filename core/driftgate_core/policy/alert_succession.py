"""Whether an alert that ended was only replaced by another on the same subject."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from driftgate_core.model.finding import Finding
from driftgate_core.model.severity import is_critical, severity_of
from driftgate_core.model.symptom import Kind, Symptom

# These labels say how bad it is. The others, but for its name, say what it is about.
_GRADES = frozenset({"severity", "priority", "level", "urgency"})
# How close to an alert's end another must be found, if it is plainly related, and if it isn't.
LONGEST_HANDOVER, _SHORT_HANDOVER = timedelta(minutes=10), timedelta(minutes=1)
# Alertmanager holds the first alert of a new group back for 30 seconds by default.
_CLEAR_FOR_IF_IT_CAN_WORSEN, _CLEAR_FOR = timedelta(seconds=45), timedelta(seconds=5)

# Grafana raises these in place of a rule's own alerts, which it then lets expire.
_NOT_EVALUATED = ("DatasourceNoData", "DatasourceError")

_Names = frozenset[str]


def _worse_by(other: Symptom, alert: Symptom) -> int:
    """Return how much more severe `other` is. Zero if either severity is missing or unknown."""
    theirs, ours = severity_of(other), severity_of(alert)
    return 0 if theirs is None or ours is None else theirs - ours


def _subject(alert: Symptom) -> _Names:
    return frozenset(alert.labels.keys() - _GRADES - {"alertname"})


def _values(alert: Symptom, names: _Names) -> tuple[str, ...]:
    return tuple(alert.label_hashes.get(name) or alert.labels[name] for name in sorted(names))


def clear_for(symptom: Symptom) -> timedelta:
    """Return how long a symptom must stay clear to verify a run, if the runbook doesn't say."""
    if symptom.kind is not Kind.ALERT:
        return timedelta()
    at_its_worst = _GRADES.isdisjoint(symptom.labels) or is_critical(symptom)
    return _CLEAR_FOR if at_its_worst else _CLEAR_FOR_IF_IT_CAN_WORSEN


class Firing:
    """Alerts that fire, indexed by subject, since a storm has thousands."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self._by_names: defaultdict[_Names, list[Finding]] = defaultdict(list)
        self._indexes: dict[tuple[_Names, _Names], dict[tuple[str, ...], list[Finding]]] = {}
        # Grafana's alert that it can't evaluate a rule, by the rule's name.
        self.not_evaluated: dict[str, Finding] = {}
        for finding in findings:
            self._by_names[_subject(finding.symptom)].append(finding)
            if finding.name in _NOT_EVALUATED and (rule := finding.symptom.labels.get("rulename")):
                self.not_evaluated[rule] = finding

    def _agreeing(self, names: _Names, shared: _Names, alert: Symptom) -> list[Finding]:
        if (names, shared) not in self._indexes:
            index = self._indexes[names, shared] = {}
            for finding in self._by_names[names]:
                index.setdefault(_values(finding.symptom, shared), []).append(finding)
        return self._indexes[names, shared].get(_values(alert, shared), [])

    def related_alerts(self, finding: Finding) -> Iterator[Finding]:
        """Yield the other alerts on the same subject."""
        alert, own = finding.symptom, _subject(finding.symptom)
        for names in self._by_names:
            if not (names <= own or own <= names):
                continue
            shared = names & own
            same_subject = bool(shared) and (names == own or "instance" in shared)
            for other in self._agreeing(names, shared, alert):
                related = other.name == finding.name or (same_subject and _is_on(other, finding))
                # Two alerts that look alike differ in a masked label, so in their subject.
                if related and other.symptom.labels != alert.labels:
                    yield other

    def successor(self, finding: Finding, ended_at: datetime) -> Finding | None:
        """Return the alert that replaced this one, if there is one."""
        others = self.related_alerts(finding)
        return next((other for other in others if _succeeds(other, finding, ended_at)), None)


def _is_on(other: Finding, finding: Finding) -> bool:
    """Whether both are on one target.

    A pending alert has no number, and may not have the label yet that routes it to a target.
    """
    return other.target == finding.target or not (other.id or other.target)


def is_escalation(successor: Finding, finding: Finding) -> bool:
    """Whether the successor is the same problem.

    One with another name and no higher severity may only have fired at the same time.
    """
    return successor.name == finding.name or _worse_by(successor.symptom, finding.symptom) > 0


def _succeeds(other: Finding, finding: Finding, ended_at: datetime) -> bool:
    worse_by = _worse_by(other.symptom, finding.symptom)
    if worse_by < 0:
        return False
    if other.name == finding.name:
        return other.opened_at - ended_at <= LONGEST_HANDOVER
    apart = abs(other.opened_at - ended_at)
    if worse_by > 0:
        return apart <= LONGEST_HANDOVER
    return other.opened_at > finding.opened_at and apart <= _SHORT_HANDOVER
