"""Which target an alert belongs to, and which runbook is offered for a symptom."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import dropwhile

from driftgate_core.digest import Digester
from driftgate_core.errors import Code, Refusal
from driftgate_core.model.catalog import CatalogAction, Labels
from driftgate_core.model.estate import Estate
from driftgate_core.model.symptom import Health, Kind, Symptom
from driftgate_core.model.target import Target
from driftgate_core.policy.orders import order_for
from driftgate_core.redaction import HIDDEN, label_hash

_MISFIT = " isn't offered, since a label doesn't fit it: "


def _has_labels(symptom: Symptom, wanted: Iterable[tuple[str, str]], digest: Digester) -> bool:
    """Whether the symptom has these labels. Redacted labels are compared by their hashes."""
    hashes = symptom.label_hashes
    return all(
        (name not in hashes and symptom.labels.get(name) == value and HIDDEN not in value)
        or (hashes and label_hash(digest, name, value) in hashes.values())
        for name, value in wanted
    )


@lru_cache(maxsize=2)
def _by_hash(labels: frozenset[tuple[str, str]], digest: Digester) -> dict[str, tuple[str, str]]:
    return {label_hash(digest, *label): label for label in labels}


def route(estate: Estate, alert: Symptom, digest: Digester) -> Target | None:
    """Return the target whose rule matches the most labels. Among equals, the first by name."""
    labels = [None, *alert.labels.items()]
    if alert.label_hashes:
        known = _by_hash(estate.alert_labels, digest)
        labels += (known[each] for each in alert.label_hashes.values() if each in known)
    fits = [
        (-len(rule), target)
        for label in labels
        for rule, target in estate.alert_rules.get(label, ())
        if _has_labels(alert, rule, digest)
    ]
    return estate.targets[min(fits)[1]] if fits else None


def _normalised(words: str) -> str:
    return re.sub(r"[\W_]+", "", words.casefold())


def _matches(rule: Labels, symptom: Symptom, digest: Digester) -> bool:
    wanted = dict(rule)
    kind = next((option for option in (Kind.SYMPTOM, Kind.CHECK) if option in wanted), Kind.ALERT)
    if symptom.kind is not (Kind.ALERT if "alertname" in wanted else kind):
        return False
    if symptom.kind is Kind.SYMPTOM:
        summaries = map(_normalised, symptom.summary.split(", "))
        if _normalised(wanted.pop(Kind.SYMPTOM)) not in summaries:
            return False
    return _has_labels(symptom, wanted.items(), digest)


def without_runbook(symptom: Symptom) -> Symptom:
    """Return a stored alert or check as it was before a runbook was offered for it."""
    evidence = dropwhile(lambda evidence_line: _MISFIT in evidence_line, symptom.evidence)
    return replace(symptom, offer=None, evidence=tuple(evidence))


def _from_labels(action: CatalogAction, symptom: Symptom) -> dict[str, str]:
    """Return the action's parameters from the labels. A redacted or shortened label is refused."""
    for label in (each.from_label for each in action.parameters):
        if label in symptom.label_hashes:
            raise Refusal(
                Code.BAD_PARAMETER,
                f"“{label}” is hidden or cut short. Run it yourself, and type the value.",
            )
    return {
        parameter.name: symptom.labels.get(parameter.from_label, "")
        for parameter in action.parameters
    }


def with_runbook(target: Target, symptom: Symptom, digest: Digester) -> Symptom:
    """Return the symptom with a matching runbook as its offer, in place of the backend's."""
    if symptom.kind is Kind.CHECK and symptom.summary == Health.UNKNOWN:
        return symptom
    for action in target.actions:
        if any(_matches(rule, symptom, digest) for rule in action.on):
            try:
                given = _from_labels(action, symptom)
                return replace(symptom, offer=order_for(action, target.name, [], given))
            except Refusal as refusal:
                why = f"{action.name}{_MISFIT}{refusal}"
                symptom = replace(symptom, evidence=(why, *symptom.evidence))
    return symptom
