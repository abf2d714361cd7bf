"""Which target an alert belongs to, and which runbook is offered for something unwell."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import dropwhile

from driftgate_core.errors import Refusal
from driftgate_core.model.catalog import Labels
from driftgate_core.model.estate import Estate
from driftgate_core.model.symptom import Health, Kind, Symptom
from driftgate_core.model.target import Target
from driftgate_core.policy.orders import order_for

_MISFIT = " isn't offered, since a label doesn't fit it: "


def route(estate: Estate, labels: Mapping[str, str]) -> Target | None:
    """The target whose rule matches the most labels. Among equals, the first by name."""
    fits = [
        (-len(rule), target)
        for label in (None, *labels.items())
        for rule, target in estate.alert_rules.get(label, ())
        if all(labels.get(name) == value for name, value in rule)
    ]
    return estate.targets[min(fits)[1]] if fits else None


def _plain(words: str) -> str:
    return re.sub(r"[\W_]+", "", words.casefold())


def _names(rule: Labels, symptom: Symptom) -> bool:
    wanted = dict(rule)
    kind = next((it for it in (Kind.SYMPTOM, Kind.CHECK) if it in wanted), Kind.ALERT)
    if symptom.kind is not (Kind.ALERT if "alertname" in wanted else kind):
        return False
    if symptom.kind is Kind.SYMPTOM:
        summaries = map(_plain, symptom.summary.split(", "))
        if _plain(wanted.pop(Kind.SYMPTOM)) not in summaries:
            return False
    return wanted.items() <= symptom.labels.items()


def without_runbook(symptom: Symptom) -> Symptom:
    """A stored alert or check as it was seen."""
    evidence = dropwhile(lambda it: _MISFIT in it, symptom.evidence)
    return replace(symptom, offer=None, evidence=tuple(evidence))


def with_runbook(target: Target, symptom: Symptom) -> Symptom:
    """The team's own runbook comes before whatever the backend would offer."""
    if symptom.kind is Kind.CHECK and symptom.summary == Health.UNKNOWN:
        return symptom
    for action in target.actions:
        if any(_names(rule, symptom) for rule in action.on):
            given = {it.name: symptom.labels.get(it.from_label, "") for it in action.parameters}
            try:
                return replace(symptom, offer=order_for(action, target.name, [], given))
            except Refusal as refusal:
                why = f"{action.name}{_MISFIT}{refusal}"
                symptom = replace(symptom, evidence=(why, *symptom.evidence))
    return symptom
