"""Converts the tables for people, roles, agents and autonomy to the core's values."""

from collections.abc import Collection, Iterable, Mapping

from driftgate_bot.config.errors import ConfigError
from driftgate_bot.config.names import find_name, require_name
from driftgate_bot.config.platforms import GROUP_FORMS, ID_FORMS
from driftgate_bot.config.policy import AutonomyTable
from driftgate_bot.config.schema import ConfigFile, Roles
from driftgate_core.model.actor import AGENT, platform_of
from driftgate_core.model.agent import Agent
from driftgate_core.model.autonomy import Grant
from driftgate_core.model.estate import Role
from driftgate_core.model.target import Target
from driftgate_core.text import suggestion


def _owners(listed: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """Return the person who lists each entry. No two people may list the same one."""
    people: dict[str, str] = {}
    for name, entries in listed.items():
        for entry in entries:
            if (owner := people.setdefault(entry, name)) != name:
                raise ConfigError(f"people.{name}", f"{entry} is already {owner}'s. List it once.")
    return people


def people_by_account(file: ConfigFile) -> dict[str, str]:
    return _owners({name: person.accounts for name, person in file.people.items()})


def people_by_email(file: ConfigFile) -> dict[str, str]:
    return _owners({name: person.emails for name, person in file.people.items()})


def granted_roles(file: ConfigFile, roles: Roles, table: str) -> dict[Role, frozenset[str]]:
    granted = {}
    for role in Role:
        if (entries := getattr(roles, role.value)) is None:
            continue
        key, accounts = f"{table}.{role}", []
        for entry in entries:
            if role is Role.BREAK_GLASS and platform_of(entry) in GROUP_FORMS:
                raise ConfigError(key, f"{entry} is a group. List the people themselves.")
            if ":" in entry:
                accounts.append(entry)
            elif person := find_name(entry, file.people):
                accounts += file.people[person].accounts
            else:
                forms = ", ".join(f"{prefix}:" for prefix in ID_FORMS)
                advice = suggestion(entry, file.people) or f" An account starts with one of {forms}"
                raise ConfigError(key, f"“{entry}” isn't under [people].{advice}")
        granted[role] = frozenset(accounts)
    return granted


def autonomy_grant(environment: str, table: AutonomyTable, targets: Iterable[Target]) -> Grant:
    here = [each for each in targets if each.environment == environment]
    offered = [action for each in here for action in each.actions]

    def chosen(key: str, names: list[str]) -> frozenset[str]:
        where, what = f"environments.{environment}.autonomy.{key}", f"{key[:-1]} in {environment}"
        return frozenset(require_name(where, word, names, what) for word in getattr(table, key))

    return Grant(
        routines=chosen("actions", [action.name for action in offered if not action.is_runbook])
        | chosen("runbooks", [action.name for action in offered if action.is_runbook]),
        targets=chosen("targets", [each.name for each in here]),
        quiet_hours=tuple(each.window for each in table.quiet_hours),
        **table.model_dump(exclude={"actions", "runbooks", "targets", "quiet_hours"}),
    )


def agents_by_environment(
    file: ConfigFile, environments: Collection[str], targets: Collection[Target]
) -> dict[str, dict[str, Agent]]:
    """Return the agents, by environment and then by account."""
    found: dict[str, dict[str, Agent]] = {name: {} for name in environments}
    for name, table in file.agents.items():
        key = f"agents.{name}"
        scope = [
            require_name(f"{key}.environments", word, found, "environment")
            for word in table.environments
        ]
        offered = [
            action.name for each in targets if each.environment in scope for action in each.actions
        ]
        what = "action or runbook in its environments"
        person = table.acts_for and require_name(
            f"{key}.acts_for", table.acts_for, file.people, "person"
        )
        agent = Agent(
            table.propose,
            frozenset(
                require_name(f"{key}.actions", word, offered, what) for word in table.actions
            ),
            table.calls_per_minute,
            table.proposals_per_hour,
            tuple(file.people[person].accounts) if person else (),
        )
        for environment in scope:
            found[environment][f"{AGENT}:{name}"] = agent
    return found
