"""How a card shows the severity of its alerts."""

from collections.abc import Iterable

from driftgate_core.messages.message import Tone
from driftgate_core.model.severity import Severity, severity_of
from driftgate_core.model.symptom import Symptom

# What has no known severity may be serious.
_WORST_FIRST = (Severity.CRITICAL, Severity.ERROR, None, Severity.WARNING, Severity.INFO)
_TONES: dict[Severity | None, Tone] = {Severity.WARNING: Tone.ATTENTION, Severity.INFO: Tone.INFO}


def order(symptom: Symptom) -> int:
    """Return a sort key that puts the worst first."""
    return _WORST_FIRST.index(severity_of(symptom))


def word(symptom: Symptom) -> str:
    severity = severity_of(symptom)
    return "" if severity is None else severity.name.lower()


def tone(symptoms: Iterable[Symptom]) -> Tone:
    return _TONES.get(severity_of(min(symptoms, key=order)), Tone.DANGER)
