"""Whether an alert that ended was only replaced by another on the same subject."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import chain
from typing import NamedTuple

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
_Index = dict[tuple[str, ...], list[str]]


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


def _is_same_subject(names: _Names, own: _Names) -> bool:
    """Whether alerts with these labels are on one subject, if they agree in those they share."""
    shared = names & own
    return bool(shared) and (names == own or "instance" in shared)


def _rule_not_evaluated(alert: Symptom) -> str:
    return alert.labels.get("rulename", "") if alert.about in _NOT_EVALUATED else ""


class _Key(NamedTuple):
    """How to look up the alerts that have one set of labels, from an alert that has another."""

    shared: _Names
    any_name: bool

    def of(self, alert: Symptom) -> tuple[str, ...]:
        return "" if self.any_name else alert.about, *_values(alert, self.shared)


class Subjects:
    """Alerts indexed by their labels, since a storm has thousands."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        # By address.
        self.alerts: dict[str, Symptom] = {}
        self._by_names: defaultdict[_Names, list[Symptom]] = defaultdict(list)
        self._indexes: defaultdict[_Names, dict[_Key, _Index]] = defaultdict(dict)
        # By a rule's name: its own alerts, and Grafana's that it can't be evaluated.
        self._of_rule: defaultdict[str, list[str]] = defaultdict(list)
        self._not_evaluated: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, alert: Symptom) -> None:
        address, names = alert.address, _subject(alert)
        if address in self.alerts:
            return
        self.alerts[address] = alert
        self._by_names[names].append(alert)
        for key, index in self._indexes[names].items():
            index.setdefault(key.of(alert), []).append(address)
        self._of_rule[alert.about].append(address)
        if rule := _rule_not_evaluated(alert):
            self._not_evaluated[rule].append(address)

    def agreeing(self, alert: Symptom) -> Iterator[list[str]]:
        """Yield the addresses of the alerts with its subject, or its name and no other subject."""
        own = _subject(alert)
        for names, alerts in self._by_names.items():
            if not (names <= own or own <= names):
                continue
            key, indexes = _Key(names & own, _is_same_subject(names, own)), self._indexes[names]
            if key not in indexes:
                indexes[key] = {}
                for each in alerts:
                    indexes[key].setdefault(key.of(each), []).append(each.address)
            yield indexes[key].get(key.of(alert), [])

    def near(self, alerts: Iterable[Symptom]) -> set[str]:
        """Return the address of each alert that could replace one of these, or be replaced."""
        lists: list[list[str]] = []
        for alert in alerts:
            lists += self.agreeing(alert)
            lists.append(self._not_evaluated.get(alert.about, []))
            lists.append(self._of_rule.get(_rule_not_evaluated(alert), []))
        return set[str]().union(*{id(each): each for each in lists}.values())


class Firing:
    """Alerts that fire, with their targets and times."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = {finding.address: finding for finding in findings}
        self._subjects = Subjects()
        # Grafana's alert that it can't evaluate a rule, by the rule's name.
        self.not_evaluated: dict[str, Finding] = {}
        for finding in self.findings.values():
            self._subjects.add(finding.symptom)
            if rule := _rule_not_evaluated(finding.symptom):
                self.not_evaluated[rule] = finding

    def related_alerts(self, finding: Finding) -> Iterator[Finding]:
        """Yield the other alerts on the same subject."""
        for address in chain.from_iterable(self._subjects.agreeing(finding.symptom)):
            other = self.findings[address]
            related = other.name == finding.name or _is_on(other, finding)
            # Two alerts that look alike differ in a masked label, so in their subject.
            if related and other.symptom.labels != finding.symptom.labels:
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
