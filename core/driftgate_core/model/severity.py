"""How bad an alert is, by its `severity` label."""

from enum import IntEnum

from driftgate_core.model.symptom import Symptom


class Severity(IntEnum):
    INFO = 0
    WARNING = 1
    ERROR = 2
    CRITICAL = 3


_WORDS = {
    **dict.fromkeys(("none", "info", "low"), Severity.INFO),
    **dict.fromkeys(("warn", "warning", "minor", "medium"), Severity.WARNING),
    **dict.fromkeys(("error", "major", "high"), Severity.ERROR),
    **dict.fromkeys(("critical", "crit", "page", "emergency", "fatal"), Severity.CRITICAL),
}


def severity_of(symptom: Symptom) -> Severity | None:
    """Return the severity, or None if the label is missing or isn't a known word."""
    return _WORDS.get(symptom.labels.get("severity", "").strip().casefold())


def is_critical(symptom: Symptom) -> bool:
    return severity_of(symptom) is Severity.CRITICAL
