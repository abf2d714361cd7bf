"""From the file's tables to the core's estate, with the checks that span tables."""

from collections.abc import Iterable

from driftgate_bot.config.schema import (
    GROUP_FORMS,
    ID_FORMS,
    ConfigFile,
    EnvironmentTable,
    Roles,
    impact_of,
)
from driftgate_core.model.actor import platform_of
from driftgate_core.model.envelope import DEFAULT_BOUND
from driftgate_core.model.estate import Environment, Estate, Role
from driftgate_core.model.target import Target
from driftgate_core.text import suggestion


class Mistake(Exception):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}")


def _spelled(word: str, names: Iterable[str]) -> str | None:
    return next((name for name in names if name.casefold() == word.casefold()), None)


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
            elif person := _spelled(entry, file.people):
                accounts += file.people[person].accounts
            else:
                forms = ", ".join(f"{prefix}:" for prefix in ID_FORMS)
                mend = suggestion(entry, file.people) or f" An account starts with one of {forms}"
                raise Mistake(key, f"“{entry}” isn't under [people].{mend}")
        granted[role] = frozenset(accounts)
    return granted


def build_estate(file: ConfigFile) -> Estate:
    for table in ("people", "environments", "targets"):
        _check_distinct(table, getattr(file, table))
    tables = dict(file.environments)
    targets = {}
    for name, settings in file.targets.items():
        if settings.environment.casefold() == "default" and not _spelled("default", tables):
            tables["default"] = EnvironmentTable()
        environment = _spelled(settings.environment, tables)
        if environment is None:
            mend = suggestion(settings.environment, tables) or " Add it, even if it is empty."
            raise Mistake(
                f"targets.{name}.environment",
                f"there is no [environments.{settings.environment}].{mend}",
            )
        targets[name] = Target(
            name=name,
            kind=settings.kind,
            environment=environment,
            observe_only=settings.observe_only(),
            every=settings.every,
            cron=settings.cron,
            timezone=settings.timezone,
            actions=() if settings.observe_only() else settings.actions(),
        )
    everywhere = _roles(file, file.roles, "roles")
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
        )
        for name, table in (tables or {"default": EnvironmentTable()}).items()
    }
    return Estate(targets, environments, _people(file))
