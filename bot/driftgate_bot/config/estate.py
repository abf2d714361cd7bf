"""From the file's tables to the core's estate, with the checks that span tables."""

from collections.abc import Iterable

from driftgate_adapters.backends._shared.security.rules import shipped
from driftgate_bot.config.access import (
    agents_by_environment,
    autonomy_grant,
    granted_roles,
    people_by_account,
)
from driftgate_bot.config.mistakes import Mistake
from driftgate_bot.config.names import known, spelled
from driftgate_bot.config.runbooks import by_target
from driftgate_bot.config.schema import ConfigFile, EnvironmentTable, impact_of
from driftgate_bot.config.targets import build_target, check_outputs
from driftgate_core.model.envelope import DEFAULT_BOUND
from driftgate_core.model.estate import Environment, Estate, Version
from driftgate_core.text import suggestion


def _check_distinct(table: str, names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(name.casefold(), name)) != name:
            raise Mistake(f"{table}.{name}", f"it differs from “{other}” only in case. Rename one.")


def build_estate(file: ConfigFile, version: Version) -> Estate:
    check_outputs(file)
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
        targets[name] = build_target(name, settings, environment, runbooks[name])
    everywhere = granted_roles(file, file.roles, "roles")
    tables = tables or {"default": EnvironmentTable()}
    agents = agents_by_environment(file, tables, targets.values())
    environments = {
        name: Environment(
            name=name,
            roles=everywhere | granted_roles(file, table.roles, f"environments.{name}.roles"),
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
            autonomy=autonomy_grant(name, table.autonomy, targets.values()),
            digest=table.digest.digest if table.digest else None,
            agents=agents[name],
        )
        for name, table in tables.items()
    }
    strays = tuple(environments)
    if chosen := file.alerts.environment:
        strays = (known("alerts.environment", chosen, environments, "environment"),)
    sources = frozenset(file.alerts.poll)
    return Estate(targets, environments, people_by_account(file), strays, version, sources)
