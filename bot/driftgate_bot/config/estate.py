"""From the file's tables to the core's estate, with the checks that span tables."""

from collections.abc import Collection, Iterable
from pathlib import Path

from driftgate_adapters.backends._shared.security.rules import shipped
from driftgate_adapters.backends.plugin_guard import Unloadable, extra_actions
from driftgate_adapters.identity import digest_of
from driftgate_adapters.settings import labels_of
from driftgate_bot.config.names import Mistake, known, spelled
from driftgate_bot.config.platforms import GROUP_FORMS, ID_FORMS
from driftgate_bot.config.policy import AutonomyTable
from driftgate_bot.config.runbooks import by_target
from driftgate_bot.config.schema import (
    ConfigFile,
    EnvironmentTable,
    Roles,
    impact_of,
)
from driftgate_core.model.actor import AGENT, platform_of
from driftgate_core.model.agent import Agent
from driftgate_core.model.autonomy import Grant
from driftgate_core.model.envelope import DEFAULT_BOUND
from driftgate_core.model.estate import Environment, Estate, Role, Version
from driftgate_core.model.target import Target
from driftgate_core.text import suggestion


def _check_distinct(table: str, names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(name.casefold(), name)) != name:
            raise Mistake(f"{table}.{name}", f"it differs from “{other}” only in case. Rename one.")


def _people(file: ConfigFile) -> dict[str, str]:
    people: dict[str, str] = {}
    for name, person in file.people.items():
        for account in person.accounts:
            if (owner := people.setdefault(account, name)) != name:
                raise Mistake(f"people.{name}", f"{account} is already {owner}'s. List it once.")
    return people


def _roles(file: ConfigFile, roles: Roles, table: str) -> dict[Role, frozenset[str]]:
    granted = {}
    for role in Role:
        if (entries := getattr(roles, role.value)) is None:
            continue
        key, accounts = f"{table}.{role}", []
        for entry in entries:
            if role is Role.BREAK_GLASS and platform_of(entry) in GROUP_FORMS:
                raise Mistake(key, f"{entry} is a group. List the people themselves.")
            if ":" in entry:
                accounts.append(entry)
            elif person := spelled(entry, file.people):
                accounts += file.people[person].accounts
            else:
                forms = ", ".join(f"{prefix}:" for prefix in ID_FORMS)
                mend = suggestion(entry, file.people) or f" An account starts with one of {forms}"
                raise Mistake(key, f"“{entry}” isn't under [people].{mend}")
        granted[role] = frozenset(accounts)
    return granted


def _grant(environment: str, table: AutonomyTable, targets: Iterable[Target]) -> Grant:
    here = [each for each in targets if each.environment == environment]
    offered = [action for each in here for action in each.actions]

    def chosen(key: str, names: list[str]) -> frozenset[str]:
        where, what = f"environments.{environment}.autonomy.{key}", f"{key[:-1]} in {environment}"
        return frozenset(known(where, word, names, what) for word in getattr(table, key))

    return Grant(
        routines=chosen("actions", [it.name for it in offered if not it.is_runbook])
        | chosen("runbooks", [it.name for it in offered if it.is_runbook]),
        targets=chosen("targets", [each.name for each in here]),
        quiet_hours=tuple(each.window for each in table.quiet_hours),
        **table.model_dump(exclude={"actions", "runbooks", "targets", "quiet_hours"}),
    )


def _agents(
    file: ConfigFile, environments: Collection[str], targets: Collection[Target]
) -> dict[str, dict[str, Agent]]:
    """By environment, then by account."""
    found: dict[str, dict[str, Agent]] = {name: {} for name in environments}
    for name, table in file.agents.items():
        key = f"agents.{name}"
        scope = [
            known(f"{key}.environments", it, found, "environment") for it in table.environments
        ]
        offered = [it.name for each in targets if each.environment in scope for it in each.actions]
        what = "action or runbook in its environments"
        person = table.acts_for and known(f"{key}.acts_for", table.acts_for, file.people, "person")
        agent = Agent(
            table.propose,
            frozenset(known(f"{key}.actions", word, offered, what) for word in table.actions),
            table.calls_per_minute,
            table.proposals_per_hour,
            tuple(file.people[person].accounts) if person else (),
        )
        for environment in scope:
            found[environment][f"{AGENT}:{name}"] = agent
    return found


def _check_outputs(file: ConfigFile) -> None:
    """One target would remove the other's files, such as its old dumps."""
    owners: dict[Path, str] = {}
    for name, settings in file.targets.items():
        for key, path in settings.output_paths().items():
            if (other := owners.setdefault(path, name)) != name:
                raise Mistake(f"targets.{name}.{key}", f"{other} uses it. Choose another.")


def build_estate(file: ConfigFile, version: Version) -> Estate:
    _check_outputs(file)
    for name in (name for name, rule in file.security.items() if rule is None):
        known(f"security.{name}", name, shipped(), "shipped rule")
    for table in ("people", "agents", "environments", "targets"):
        _check_distinct(table, getattr(file, table))
    tables = dict(file.environments)
    targets, runbooks = {}, by_target(file)
    for name, settings in file.targets.items():
        if settings.environment.casefold() == "default" and not spelled("default", tables):
            tables["default"] = EnvironmentTable()
        environment = spelled(settings.environment, tables)
        if environment is None:
            mend = suggestion(settings.environment, tables) or " Add it, even if it is empty."
            raise Mistake(
                f"targets.{name}.environment",
                f"there is no [environments.{settings.environment}].{mend}",
            )
        own = [runbook.action(key) for key, runbook in runbooks[name].items()]
        written = {key: runbook.as_written() for key, runbook in runbooks[name].items()}
        targets[name] = Target(
            name=name,
            kind=settings.kind,
            environment=environment,
            observe_only=settings.observe_only(),
            every=settings.every,
            cron=settings.cron,
            timezone=settings.timezone,
            actions=()
            if settings.observe_only()
            else (*settings.actions(), *extra_actions(settings), *own),
            alerts=labels_of(settings.alerts),
            has_drift=settings.has_drift,
            check_every=settings.check_interval(),
            timetable=tuple(settings.timetable().items()),
            ignore=settings.ignore,
            amendments=settings.amendments(),
            has_hosts=settings.has_hosts(),
            identity=settings.identity(),
            settings=digest_of(
                settings.kind, {"target": settings.for_planning(), "runbooks": written}
            ),
            unresolved=settings.pattern() is not None or isinstance(settings, Unloadable),
        )
    everywhere = _roles(file, file.roles, "roles")
    tables = tables or {"default": EnvironmentTable()}
    agents = _agents(file, tables, targets.values())
    environments = {
        name: Environment(
            name=name,
            roles=everywhere | _roles(file, table.roles, f"environments.{name}.roles"),
            channels=tuple(dict.fromkeys(table.channels)),
            bound={
                **DEFAULT_BOUND,
                **{key: impact_of(word) for key, word in (file.bound | table.bound).items()},
            },
            approvals=table.approvals,
            break_glass_approvals=table.break_glass_approvals,
            self_approval=table.self_approval,
            expires_after=table.expires_after,
            ping=tuple(table.ping),
            freezes=tuple(each.window for each in table.freezes),
            autonomy=_grant(name, table.autonomy, targets.values()),
            digest=table.digest.digest if table.digest else None,
            agents=agents[name],
        )
        for name, table in tables.items()
    }
    strays = tuple(environments)
    if chosen := file.alerts.environment:
        strays = (known("alerts.environment", chosen, environments, "environment"),)
    sources = frozenset(file.alerts.poll)
    return Estate(targets, environments, _people(file), strays, version, sources)
