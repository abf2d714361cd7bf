"""People's words for stored values. JSON and the audit log keep the values themselves."""

from collections import Counter
from collections.abc import Iterable

from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from driftgate_core.model.proposal import State
from driftgate_core.model.symptom import ALERT_ADDRESS
from driftgate_core.text import count, some

# For each state: its label, and the rest of a sentence that starts with "It".
_STATES = {
    State.PENDING: ("pending", "is waiting for approval"),
    State.APPROVED: ("approved", "is approved"),
    State.RUNNING: ("running", "is running"),
    State.VERIFIED: ("verified", "has run and is verified"),
    State.UNVERIFIED: ("unverified", "has run, but is unverified"),
    State.FAILED: ("failed", "has failed"),
    State.NOOP: ("closed with nothing to do", "was closed with nothing to do"),
    State.SUPERSEDED: ("superseded", "was superseded by a newer plan"),
    State.INTERRUPTED: ("interrupted", "was interrupted"),
    State.PAUSED: ("paused", "is paused"),
    State.DECLINED: ("declined", "was declined"),
    State.EXPIRED: ("expired", "has expired"),
}
_REVERSIBILITIES = {
    Reversibility.LOSSLESS: "loses nothing",
    Reversibility.SELF_HEALING: "heals by itself",
    Reversibility.RECOVERABLE: "can be undone",
    Reversibility.IRREVERSIBLE: "can't be undone",
}
_IMPACTS = {
    Impact.ONE: "one object",
    Impact.SERVICE: "a service",
    Impact.TENANT: "a tenant",
    Impact.NODE: "a node",
    Impact.FLEET: "the fleet",
}


def state(value: State) -> str:
    """Return a state as a label, as in "#6 failed"."""
    return _STATES[value][0]


def state_clause(value: State) -> str:
    """Return a state as what follows "It" or "#6" in a sentence, as in "was declined"."""
    return _STATES[value][1]


def envelope(value: Envelope) -> str:
    return f"affects {_IMPACTS[value.impact]} and {_REVERSIBILITIES[value.reversibility]}"


def addresses(stored: Iterable[str], most: int = 3) -> str:
    """Name findings by their addresses. An alert's hash is left out, and namesakes are counted."""
    tally: Counter[tuple[str, bool]] = Counter()
    for each in stored:
        alert = ALERT_ADDRESS.fullmatch(each)
        tally[alert[1] if alert else each, bool(alert)] += 1
    names = [
        f"{name} ({count(number, 'alert').removeprefix('1 ')})" if is_alert else name
        for (name, is_alert), number in tally.items()
    ]
    return some(names, most)


def address(stored: str) -> str:
    return addresses([stored])
