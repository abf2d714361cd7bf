"""Which target an alert belongs to, and which runbook is offered for something unwell."""

import re
from collections.abc import Iterable
from dataclasses import replace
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


def _has(symptom: Symptom, wanted: Iterable[tuple[str, str]], digest: Digester) -> bool:
    """Whether it really has these labels, whatever is shown of them."""
    hashes = symptom.label_hashes
    return all(
        (name not in hashes and symptom.labels.get(name) == value and HIDDEN not in value)
        or (hashes and label_hash(digest, name, value) in hashes.values())
        for name, value in wanted
    )


def route(estate: Estate, alert: Symptom, digest: Digester) -> Target | None:
    """The target whose rule matches the most labels. Among equals, the first by name."""
    # A hidden label can't be looked up, so every rule is tried.
    labels = estate.alert_rules if alert.label_hashes else (None, *alert.labels.items())
    fits = [
        (-len(rule), target)
        for label in labels
        for rule, target in estate.alert_rules.get(label, ())
        if _has(alert, rule, digest)
    ]
    return estate.targets[min(fits)[1]] if fits else None


def _plain(words: str) -> str:
    return re.sub(r"[\W_]+", "", words.casefold())


def _names(rule: Labels, symptom: Symptom, digest: Digester) -> bool:
    wanted = dict(rule)
    kind = next((it for it in (Kind.SYMPTOM, Kind.CHECK) if it in wanted), Kind.ALERT)
    if symptom.kind is not (Kind.ALERT if "alertname" in wanted else kind):
        return False
    if symptom.kind is Kind.SYMPTOM:
        summaries = map(_plain, symptom.summary.split(", "))
        if _plain(wanted.pop(Kind.SYMPTOM)) not in summaries:
            return False
    return _has(symptom, wanted.items(), digest)


def without_runbook(symptom: Symptom) -> Symptom:
    """A stored alert or check as it was seen."""
    evidence = dropwhile(lambda it: _MISFIT in it, symptom.evidence)
    return replace(symptom, offer=None, evidence=tuple(evidence))


def _from_labels(action: CatalogAction, symptom: Symptom) -> dict[str, str]:
    """A program is only ever given a label as it really is."""
    for label in (each.from_label for each in action.parameters):
        if label in symptom.label_hashes:
            raise Refusal(
                Code.BAD_PARAMETER,
                f"“{label}” is hidden or cut short. Run it yourself, and type the value.",
            )
    return {it.name: symptom.labels.get(it.from_label, "") for it in action.parameters}


def with_runbook(target: Target, symptom: Symptom, digest: Digester) -> Symptom:
    """The team's own runbook comes before whatever the backend would offer."""
    if symptom.kind is Kind.CHECK and symptom.summary == Health.UNKNOWN:
        return symptom
    for action in target.actions:
        if any(_names(rule, symptom, digest) for rule in action.on):
            try:
                given = _from_labels(action, symptom)
                return replace(symptom, offer=order_for(action, target.name, [], given))
            except Refusal as refusal:
                why = f"{action.name}{_MISFIT}{refusal}"
                symptom = replace(symptom, evidence=(why, *symptom.evidence))
    return symptom
