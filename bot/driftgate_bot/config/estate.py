"""Builds the core's `Estate` from the file's tables, with the checks that span tables."""

from collections.abc import Iterable, Iterator

from driftgate_adapters.backends._shared.security.rules import shipped
from driftgate_bot.config.access import (
    agents_by_environment,
    autonomy_grant,
    granted_roles,
    people_by_account,
    people_by_email,
)
from driftgate_bot.config.errors import ConfigError
from driftgate_bot.config.names import find_name, require_name
from driftgate_bot.config.on_call import recipients, require_reachable
from driftgate_bot.config.policies import with_policies
from driftgate_bot.config.runbooks import by_target
from driftgate_bot.config.schema import ConfigFile, EnvironmentTable, impact_of
from driftgate_bot.config.sinks import with_known_sinks
from driftgate_bot.config.targets import build_target, check_outputs
from driftgate_bot.config.windows import read_window
from driftgate_core.model.envelope import DEFAULT_BOUND
from driftgate_core.model.estate import Environment, Estate, Version
from driftgate_core.model.incident import EscalationStep
from driftgate_core.text import suggestion


def _check_distinct(table: str, names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(name.casefold(), name)) != name:
            raise ConfigError(
                f"{table}.{name}", f"it differs from “{other}” only in case. Rename one."
            )


def _escalation(key: str, table: EnvironmentTable, file: ConfigFile) -> Iterator[EscalationStep]:
    for step in table.escalate:
        to = with_known_sinks(key, recipients(key, step.to, file.people), file.sinks)
        require_reachable(key, to, table.channels)
        yield EscalationStep(step.after, to)


def build_estate(file: ConfigFile, version: Version) -> Estate:
    check_outputs(file)
    for name in (name for name, rule in file.security.items() if rule is None):
        require_name(f"security.{name}", name, shipped(), "shipped rule")
    for table in ("people", "agents", "sinks", "policies", "environments", "targets"):
        _check_distinct(table, getattr(file, table))
    tables = dict(file.environments)
    targets, runbooks = {}, by_target(file)
    for name, settings in file.targets.items():
        if settings.environment.casefold() == "default" and not find_name("default", tables):
            tables["default"] = EnvironmentTable()
        environment = find_name(settings.environment, tables)
        if environment is None:
            advice = suggestion(settings.environment, tables) or " Add it, even if it is empty."
            raise ConfigError(
                f"targets.{name}.environment",
                f"there is no [environments.{settings.environment}].{advice}",
            )
        targets[name] = build_target(name, settings, environment, runbooks[name])
    global_roles = granted_roles(file, file.roles, "roles")
    tables = tables or {"default": EnvironmentTable()}
    agents = agents_by_environment(file, tables, targets.values())
    environments = {
        name: Environment(
            name=name,
            roles=global_roles | granted_roles(file, table.roles, f"environments.{name}.roles"),
            channels=with_known_sinks(f"environments.{name}.channels", table.channels, file.sinks),
            bound={
                **DEFAULT_BOUND,
                **{key: impact_of(word) for key, word in (file.bound | table.bound).items()},
            },
            approvals=table.approvals,
            break_glass_approvals=table.break_glass_approvals,
            self_approval=table.self_approval,
            expires_after=table.expires_after,
            ping=recipients(f"environments.{name}.ping", table.ping, file.people),
            escalate=tuple(_escalation(f"environments.{name}.escalate", table, file)),
            unscannable_after=table.unscannable_after,
            freezes=tuple(each.window for each in table.freezes),
            windows=tuple(map(read_window, table.windows)),
            autonomy=autonomy_grant(name, table.autonomy, targets.values()),
            digest=table.digest.schedule if table.digest else None,
            agents=agents[name],
        )
        for name, table in tables.items()
    }
    alert_environments = tuple(environments)
    if chosen := file.alerts.environment:
        alert_environments = (
            require_name("alerts.environment", chosen, environments, "environment"),
        )
    sources = frozenset(file.alerts.poll)
    estate = Estate(
        targets,
        environments,
        people_by_account(file),
        alert_environments,
        version,
        sources,
        link_hosts=file.alerts.hosts_to_link(),
        timezones={name: each.timezone for name, each in file.people.items() if each.timezone},
        emails=people_by_email(file),
    )
    return with_policies(estate, file.policies)
