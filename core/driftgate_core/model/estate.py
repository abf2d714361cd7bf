"""Everything the configuration says about targets, people and rules."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum
from functools import cached_property

from driftgate_core.digest import canonical
from driftgate_core.model.actor import is_sink, platform_of
from driftgate_core.model.agent import Agent
from driftgate_core.model.autonomy import Grant
from driftgate_core.model.calendar import Window
from driftgate_core.model.catalog import Labels
from driftgate_core.model.edit import fold_email
from driftgate_core.model.envelope import DEFAULT_BOUND, Bound
from driftgate_core.model.incident import EscalationStep
from driftgate_core.model.maintenance import MaintenanceWindow
from driftgate_core.model.target import Target


class Role(StrEnum):
    OPERATOR = "operators"
    APPROVER = "approvers"
    BREAK_GLASS = "break_glass"


@dataclass(frozen=True)
class ReportSchedule:
    """When a report is posted, and how much time it covers."""

    cron: str
    timezone: str
    span: timedelta


@dataclass(frozen=True)
class Environment:
    name: str
    # Accounts and groups for each role, with people already turned into their accounts.
    roles: Mapping[Role, frozenset[str]] = field(default_factory=dict)
    channels: tuple[str, ...] = ()
    bound: Bound = field(default_factory=lambda: DEFAULT_BOUND)
    approvals: int = 1
    break_glass_approvals: int = 1
    self_approval: bool = False
    expires_after: timedelta = timedelta(hours=24)
    # The accounts and groups that an incident or a reminder notifies.
    ping: tuple[str, ...] = ()
    escalate: tuple[EscalationStep, ...] = ()
    # Scans that have failed for this long are an incident.
    unscannable_after: timedelta = timedelta(hours=1)
    freezes: tuple[Window, ...] = ()
    windows: tuple[MaintenanceWindow, ...] = ()
    autonomy: Grant = field(default_factory=Grant)
    # The scheduled report, named after its configuration key.
    digest: ReportSchedule | None = None
    # The agents that may see it, by account.
    agents: Mapping[str, Agent] = field(default_factory=dict)

    @property
    def remind_after(self) -> timedelta:
        return self.expires_after - min(self.expires_after / 4, timedelta(hours=1))

    @property
    def chat_channels(self) -> list[str]:
        return [channel for channel in self.channels if not is_sink(channel)]

    @property
    def destinations(self) -> list[str]:
        """Its channels, and the sinks that only its escalation reaches."""
        escalated = (name for step in self.escalate for name in step.to if is_sink(name))
        return list(dict.fromkeys([*self.channels, *escalated]))

    def granted(self, role: Role) -> frozenset[str]:
        return self.roles.get(role, frozenset())


@dataclass(frozen=True, order=True)
class Version:
    """A configuration's age, to tell which of two is newer. Times are in seconds since 1970."""

    saved_at: float = 0
    # One file can give other targets each time it is read, through a `*`.
    loaded_at: float = 0


@dataclass(frozen=True, order=True)
class Stamp:
    """Identifies a set of settings, and when their file was saved."""

    saved_at: float
    # Keyed, since a runbook's steps may hold a password.
    digest: str


@dataclass(frozen=True)
class ServerSettings:
    stamp: Stamp
    roles: Collection[str]
    # The digest of each target's settings.
    targets: Mapping[str, str]


@dataclass(frozen=True)
class Estate:
    targets: Mapping[str, Target]
    environments: Mapping[str, Environment]
    # The person behind each linked account.
    people: Mapping[str, str] = field(default_factory=dict)

    # The environments that are shown alerts which belong to no target.
    unrouted_alerts_to: tuple[str, ...] = ()
    version: Version = field(default=Version(), compare=False)
    # The names of the sources that are polled for alerts.
    alert_sources: frozenset[str] = frozenset()
    # By person, for those whose time zone is configured.
    timezones: Mapping[str, str] = field(default_factory=dict)
    # The hosts that an alert's URLs may link to.
    link_hosts: frozenset[str] = frozenset()
    # The targets that a policy applies to.
    with_policies: frozenset[str] = frozenset()
    # The person behind each e-mail address, as `fold_email` gives it.
    emails: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def fingerprint(self) -> str:
        """A hash that is equal for configurations that agree on what may be changed, and where."""
        targets = sorted(
            (target.name, target.environment, target.identity, bool(target.observe_only))
            for target in self.targets.values()
        )
        return hashlib.sha256(canonical([targets, sorted(self.environments)])).hexdigest()

    @cached_property
    def settings(self) -> str:
        """A hash that is equal for configurations that make the same plans."""
        each = {name: target.settings for name, target in self.targets.items()}
        return hashlib.sha256(canonical(each)).hexdigest()

    @cached_property
    def unresolved(self) -> tuple[str, ...]:
        return tuple(name for name, target in self.targets.items() if target.unresolved)

    @cached_property
    def alert_rules(self) -> Mapping[tuple[str, str] | None, list[tuple[Labels, str]]]:
        """Alert rules and their targets, indexed by rarest label, so that an alert tries few."""
        rules = [(rule, name) for name, target in self.targets.items() for rule in target.alerts]
        uses = Counter(label for rule, _ in rules for label in rule)
        index: dict[tuple[str, str] | None, list[tuple[Labels, str]]] = {}
        for rule, name in rules:
            index.setdefault(min(rule, key=uses.__getitem__, default=None), []).append((rule, name))
        return index

    @cached_property
    def alert_labels(self) -> frozenset[tuple[str, str]]:
        """The labels that `alert_rules` is indexed by."""
        return frozenset(filter(None, self.alert_rules))

    def may_be_unresolved(self, name: str) -> bool:
        """Whether this is a target that couldn't be resolved, or may be one of its roots."""
        return any(name == each or name.startswith(f"{each}/") for each in self.unresolved)

    @cached_property
    def has_grace(self) -> bool:
        return any(target.grace for target in self.targets.values())

    @cached_property
    def _names_by_environment(self) -> Mapping[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name, target in self.targets.items():
            names.setdefault(target.environment, []).append(name)
        return names

    def targets_in(self, environment: str) -> list[str]:
        return list(self._names_by_environment.get(environment, ()))

    def channels_for(self, target: str) -> list[str]:
        names = (
            [self.targets[target].environment]
            if target in self.targets
            else self.unrouted_alerts_to
        )
        return list(
            dict.fromkeys(channel for name in names for channel in self.environment(name).channels)
        )

    def environment(self, name: str) -> Environment:
        """Return an environment. One that isn't configured grants nothing and has no channels."""
        return self.environments.get(name) or Environment(name)

    def agent(self, account: str) -> Agent:
        known = (
            environment.agents[account]
            for environment in self.environments.values()
            if account in environment.agents
        )
        return next(known, Agent())

    def identity(self, account: str) -> str:
        return self.people.get(account, account)

    def person_with_email(self, email: str) -> str | None:
        return self.emails.get(fold_email(email))

    def accounts_of(self, account: str) -> tuple[str, ...]:
        """Return the account and every account that is linked to it."""
        person = self.people.get(account)
        return tuple(each for each, name in self.people.items() if name == person) or (account,)

    def chat_accounts(self, accounts: Iterable[str]) -> tuple[str, ...]:
        """Return the accounts at which these people can be pinged."""
        linked = dict.fromkeys(each for account in accounts for each in self.accounts_of(account))
        return tuple(account for account in linked if platform_of(account) != "cli")

    def channels(self, platform: str) -> list[str]:
        routed = (name for each in self.environments.values() for name in each.destinations)
        return [name for name in dict.fromkeys(routed) if platform_of(name) == platform]

    def grants(self, prefix: str) -> set[str]:
        """Return every account or group with this prefix that has a role anywhere."""
        lists = (names for each in self.environments.values() for names in each.roles.values())
        return {name for names in lists for name in names if name.startswith(f"{prefix}:")}
