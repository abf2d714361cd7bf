"""Whether an alert that Prometheus no longer has was evaluated and found to be over."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Annotated

from pydantic import AwareDatetime, BaseModel, BeforeValidator, Field

from driftgate_adapters.monitoring.alerts import key_of
from driftgate_core.model.alert import Listing
from driftgate_core.model.symptom import Symptom
from driftgate_core.redaction import HIDDEN

# Prometheus's default lookback. Sooner after a start, a rule may only be short of samples.
WARM_UP = timedelta(minutes=5)
# A rule can go on firing on the last samples of a scrape that has failed, if it reads a range.
LONG_DOWN = timedelta(minutes=15)
_HEALTHY = "ok"
_Labels = Annotated[dict[str, str], BeforeValidator(lambda value: value or {})]


class _Active(BaseModel):
    labels: _Labels
    state: str
    active_at: AwareDatetime | None = Field(None, alias="activeAt")


class _Rule(BaseModel):
    type: str = "alerting"
    name: str
    query: str
    labels: _Labels = {}
    # "ok", "err", or "unknown" from a start or reload until it has been evaluated.
    health: str
    evaluated_at: AwareDatetime = Field(alias="lastEvaluation")
    alerts: Annotated[list[_Active], BeforeValidator(lambda value: value or [])] = []

    @cached_property
    def key(self) -> str:
        return key_of([self.name, self.query, self.labels])


class _Group(BaseModel):
    interval: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 60
    rules: list[_Rule]


class Rules(BaseModel):
    """The data of `/api/v1/rules`."""

    groups: list[_Group]

    @property
    def failed_scrapes(self) -> dict[str, str]:
        """A query for the scrapes that may have failed when a rule was last evaluated."""
        longest = max((group.interval for group in self.groups), default=1)
        seconds = max(1, math.ceil(min(2 * longest, WARM_UP.total_seconds())))
        return self._as_evaluated(f"up == 0 or min_over_time(up[{seconds}s]) == 0")

    @property
    def long_failed_scrapes(self) -> dict[str, str]:
        return self._as_evaluated(f"max_over_time(up[{LONG_DOWN.total_seconds():.0f}s]) == 0")

    def _as_evaluated(self, expression: str) -> dict[str, str]:
        query = {"query": expression}
        rules = (rule for group in self.groups for rule in group.rules)
        times = [rule.evaluated_at for rule in rules if rule.health == _HEALTHY]
        return query | {"time": f"{max(times).timestamp():.3f}"} if times else query


class Runtime(BaseModel):
    """The data of `/api/v1/status/runtimeinfo`."""

    started_at: AwareDatetime = Field(alias="startTime")


class _Series(BaseModel):
    metric: _Labels


class Vector(BaseModel):
    """The data of `/api/v1/query`."""

    result: list[_Series]


def _scrape(labels: Mapping[str, str]) -> str:
    """Return a key for the scrape that the labels name, or "" if they don't name one."""
    names_one = "job" in labels and "instance" in labels
    return key_of([labels["job"], labels["instance"]]) if names_one else ""


def _by_scrape(vector: Vector | None) -> dict[str, dict[str, str]]:
    found = (series.metric for series in vector.result) if vector else ()
    return {_scrape(labels) or key_of(labels): labels for labels in found}


def _matches(scrape: Mapping[str, str], labels: Mapping[str, str]) -> bool:
    shared = scrape.keys() & labels.keys()
    return bool(shared) and all(scrape[name] == labels[name] for name in shared)


class Prometheus:
    """A Prometheus's rules and failed scrapes at the time of a poll.

    All arguments but `rules` are None if the server is a ruler that lacks those APIs.
    """

    def __init__(
        self, rules: Rules, runtime: Runtime | None, down: Vector | None, long_down: Vector | None
    ) -> None:
        self._started_at = runtime and runtime.started_at
        self._down, self._long_down = _by_scrape(down), tuple(sorted(_by_scrape(long_down)))
        self._rules: defaultdict[str, list[_Rule]] = defaultdict(list)
        # The rule of each pending or firing alert, and the names of their labels by alert name.
        self._active: dict[str, _Rule] = {}
        self._label_names: defaultdict[str, set[frozenset[str]]] = defaultdict(set)
        for rule in (
            candidate
            for group in rules.groups
            for candidate in group.rules
            if candidate.type == "alerting"
        ):
            self._rules[rule.name].append(rule)
            for alert in rule.alerts:
                self._active[key_of(alert.labels)] = rule
                self._label_names[rule.name].add(frozenset(alert.labels))
        self._by_key: defaultdict[str, list[_Rule]] = defaultdict(list)
        for rule in (candidate for same_name in self._rules.values() for candidate in same_name):
            self._by_key[rule.key].append(rule)

    @property
    def pending(self) -> list[tuple[dict[str, str], datetime | None]]:
        """The labels and start of each alert that Alertmanager hasn't been told of yet."""
        alerts = (
            alert for rules in self._rules.values() for rule in rules for alert in rule.alerts
        )
        return [(each.labels, each.active_at) for each in alerts if each.state == "pending"]

    def with_rule(self, listing: Listing, labels: Mapping[str, str]) -> Listing:
        """Return the listing with its rule added.

        In Alertmanager, an alert has the external labels too.
        """
        known = self._label_names.get(labels.get("alertname", ""), set())
        for names in sorted(known, key=len, reverse=True):
            key = key_of({name: labels.get(name) for name in names})
            # After a reload, an edited rule shows the old one's alerts until it is evaluated.
            if (rule := self._active.get(key)) and rule.health == _HEALTHY:
                scrape = _scrape(labels)
                long_down = () if scrape else self._long_down
                return replace(listing, rule=rule.key, key=key, scrape=scrape, long_down=long_down)
        return listing

    def why_not_resolved(self, alert: Symptom, listing: Listing) -> str:
        """Return why the alert's absence doesn't prove a recovery, or "" if it does."""
        if (listing.key or alert.key) in self._active:
            return "it is no longer listed, but its rule in Prometheus still has it"
        same_name = self._rules.get(alert.labels.get("alertname", ""))
        rules = self._by_key.get(listing.rule) if listing.rule else same_name
        if not rules:
            return f"its rule was {'changed in' if same_name else 'removed from'} Prometheus"
        if any(rule.health == "err" for rule in rules):
            return "its rule fails in Prometheus"
        if any(rule.health != _HEALTHY for rule in rules):
            return "Prometheus has restarted or reloaded, and hasn't evaluated its rule yet"
        started, evaluated = self._started_at, min(rule.evaluated_at for rule in rules)
        if started and (not alert.since or alert.since < started) and evaluated - started < WARM_UP:
            return "Prometheus has restarted, and may not have the samples for its rule yet"
        return self._failed_scrape(alert, listing, rules[0])

    def _failed_scrape(self, alert: Symptom, listing: Listing, rule: _Rule) -> str:
        if listing.scrape:
            failed = listing.scrape in self._down
            return "Prometheus has failed to scrape its instance" if failed else ""
        # The rule's own labels, such as a team, don't say where its series came from.
        labels = {
            name: value
            for name, value in alert.labels.items()
            if name not in rule.labels and HIDDEN not in value
        }
        if any(_matches(scrape, labels) for scrape in self._down.values()):
            return "Prometheus has failed to scrape an instance that has its labels"
        if self._down.keys() - listing.long_down:
            return "a scrape in Prometheus has begun to fail, and its rule may depend on that one"
        return ""
