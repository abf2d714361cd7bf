"""The keys of a `service` target."""

from collections.abc import Mapping
from datetime import timedelta
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictInt, model_validator

from driftgate_adapters.backends.ansible.settings import AnsibleAccess, Selection
from driftgate_adapters.backends.service import catalog
from driftgate_adapters.backends.service.balancer_settings import BalancerSettings
from driftgate_adapters.git.settings import RepositoryUrl
from driftgate_adapters.identity import digest_of
from driftgate_adapters.monitoring.settings import CheckSettings
from driftgate_adapters.settings import (
    AnyCase,
    Command,
    Duration,
    FilePath,
    Name,
    OneOrMore,
    Table,
    Text,
    VariableName,
    check_cron,
    like,
)
from driftgate_core.model.catalog import CatalogAction
from driftgate_core.ports.tools import Probe

BACKUP_CHECK = "backup"
# So that a verified backup that has become too old is noticed even if nothing else is scheduled.
_BACKUPS_CHECKED_EVERY = timedelta(hours=1)


def _inside(value: str) -> str:
    if value.startswith("/") or ".." in PurePosixPath(value).parts:
        raise ValueError("write a path inside the repository")
    return value


_Cron = Annotated[str, AfterValidator(check_cron)]
_DomainName = Annotated[
    str, AnyCase, like(r"[a-z0-9][a-z0-9.-]*", 'write a name alone, such as "api.example.com"')
]


class DomainSettings(Table):
    expect: Text | None = None
    route: Annotated[str, like(r"/\S*", 'write a path such as "/healthz"')] = "/"
    status: Annotated[StrictInt, Field(ge=100, le=599)] | None = None
    body: Text | None = None
    port: Annotated[StrictInt, Field(ge=1, lt=2**16)] = 443
    ca_file: FilePath | None = None

    def checks(self, name: str) -> dict[str, CheckSettings]:
        where, made = f"{name}:{self.port}", CheckSettings.model_construct
        return {
            f"{name} dns": made(dns=name, expect=self.expect),
            f"{name} certificate": made(tls=where, ca_file=self.ca_file),
            f"{name} route": made(
                http=f"https://{where}{self.route}",
                status=self.status,
                body=self.body,
                ca_file=self.ca_file,
            ),
        }


class DatabaseSettings(Table):
    url_from: VariableName
    programs: FilePath | None = None
    backups: FilePath | None = None
    keep: Annotated[StrictInt, Field(ge=1)] = 7
    max_age: Duration = timedelta(hours=48)
    backup_cron: _Cron | None = None
    verify_cron: _Cron | None = None
    scratch_from: VariableName | None = None
    source_from: VariableName | None = None
    source_file: FilePath | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        about_backups = {"keep", "max_age", "backup_cron", "verify_cron", "scratch_from"}
        if not self.backups and (stray := sorted(about_backups & self.model_fields_set)):
            raise ValueError(f"{stray[0]} needs backups, the folder for the dumps")
        if self.source_from and self.source_file:
            raise ValueError("give either source_from or source_file, not both")
        return self

    def for_digest(self) -> object:
        sources = (self.url_from, self.scratch_from, self.source_from, self.source_file)
        return sources, self.programs, self.backups, self.keep

    @property
    def has_source(self) -> bool:
        return bool(self.source_from or self.source_file)


def _as_tables(value: object) -> object:
    names = [value] if isinstance(value, str) else value
    return {str(name): {} for name in names} if isinstance(names, list) else value


_Domains = dict[_DomainName, DomainSettings]
_NEEDS = {
    **dict.fromkeys(("root", "restart", "unit", "ready", "playbooks"), "hosts"),
    **dict.fromkeys(("ready_command", "balancer"), "hosts"),
    **dict.fromkeys(("build", "host_build", "pre_deploy", "artifact", "env_file"), "repository"),
    "hosts": "inventory",
    "inventory": "hosts",
    "repository": "root",
    "env_names": "env_file",
}


class ServiceSettings(AnsibleAccess):
    has_drift: ClassVar[bool] = False
    identity_keys = ("path", "inventory", "hosts", "root", "unit")
    digest_keys = (
        *("repository", "build", "artifact", "keep", "restart", "ready", "patience"),
        *("env_file", "env_names", "playbooks", "domains", "checks"),
        *("host_build", "pre_deploy", "ready_command", "balancer"),
    )

    hosts: Selection | None = None
    root: Annotated[str, like(r"(/|\{\{).+", 'write a full path, such as "/srv/api"')] | None = None
    repository: RepositoryUrl | None = None
    build: Command | None = None
    host_build: Command | None = None
    pre_deploy: Command | None = None
    artifact: Annotated[Text, AfterValidator(_inside)] = "."
    keep: Annotated[StrictInt, Field(ge=2)] = 5
    restart: Command | None = None
    unit: Annotated[str, like(r"\w[\w@:.\\-]*", 'write a unit such as "api.service"')] | None = None
    ready: Annotated[str, like(r"https?://.+", "write a URL that starts with http")] | None = None
    ready_command: Command | None = None
    balancer: BalancerSettings | None = None
    patience: Duration = timedelta(minutes=1)
    env_file: (
        Annotated[str, like(r"(?!\.\.?$)[\w.-]+", 'write a file\'s name, such as ".env"')] | None
    ) = None
    env_names: Annotated[tuple[VariableName, ...], OneOrMore, Field(min_length=1)] | None = None
    playbooks: dict[Name, Text] = {}
    domains: Annotated[
        _Domains, BeforeValidator(_as_tables, json_schema_input_type=_Domains | list[str] | str)
    ] = {}
    database: DatabaseSettings | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key, needed in _NEEDS.items():
            if key in self.model_fields_set and not getattr(self, needed):
                raise ValueError(f"{key} needs {needed}")
        if self.env_file and not self.env_command:
            raise ValueError("env_file needs env_command, which prints what goes in it")
        if self.restart and self.unit:
            raise ValueError("give either restart or unit, not both")
        if self.ready and self.ready_command:
            raise ValueError("give either ready or ready_command, not both")
        checks_hosts = self.ready or self.ready_command
        if self.balancer and not checks_hosts:
            raise ValueError("balancer needs ready or ready_command, to check a drained host")
        if (self.root or self.restart_command) and not (checks_hosts or self.checks):
            raise ValueError("give it ready or checks, so that a bad release can be detected")
        if self.local_probe() and BACKUP_CHECK in self.checks:
            raise ValueError(
                f"“{BACKUP_CHECK}” is the name of the built-in backup check. Rename yours"
            )
        return self

    def identity(self) -> str:
        """Return the target's identity. With no hosts, that is its database or what it monitors."""
        if self.hosts:
            return super().identity()
        if self.database:
            return digest_of(self.kind, {"database": self.database.url_from})
        return digest_of(self.kind, self._comparable("alerts", "checks", "domains"))

    def for_digest(self) -> object:
        return super().for_digest(), self.database and self.database.for_digest()

    @property
    def restart_command(self) -> tuple[str, ...]:
        return ("systemctl", "restart", self.unit) if self.unit else self.restart or ()

    def chosen_hosts(self) -> tuple[str, ...] | None:
        return self.hosts

    def output_paths(self) -> dict[str, Path]:
        backups = self.database and self.database.backups
        return {"database.backups": backups} if backups else {}

    def has_hosts(self) -> bool:
        return bool(self.hosts)

    def domain_checks(self) -> dict[str, CheckSettings]:
        return {
            key: check
            for name, domain in self.domains.items()
            for key, check in domain.checks(name).items()
        }

    def all_checks(self) -> dict[str, CheckSettings]:
        return self.checks | self.domain_checks()

    def local_probe(self) -> Probe | None:
        if not (self.database and self.database.backups):
            return None
        from driftgate_adapters.backends.service.backup_store import Schedule, readings

        database, cron = self.database, self.timetable().get(catalog.BACKUP.name)
        schedule = Schedule(cron, self.timezone, self.timeout) if cron else None
        return partial(readings, BACKUP_CHECK, self.database.backups, database.max_age, schedule)

    def check_interval(self) -> timedelta | None:
        return self.check_every or (_BACKUPS_CHECKED_EVERY if self.local_probe() else None)

    def timetable(self) -> Mapping[str, str]:
        if self.database is None or self.observe_only():
            return {}
        crons = {
            catalog.BACKUP.name: self.database.backup_cron,
            catalog.VERIFY_BACKUP.name: self.database.verify_cron,
        }
        return {name: cron for name, cron in crons.items() if cron}

    def actions(self) -> tuple[CatalogAction, ...]:
        database = self.database
        offered = (
            (self.repository, catalog.DEPLOY),
            (self.root, catalog.ROLLBACK),
            (self.restart_command, catalog.RESTART),
            (self.balancer, catalog.UNDRAIN),
            (self.playbooks, catalog.converge(tuple(self.playbooks))),
            (database and database.backups, catalog.BACKUP),
            (database and database.backups, catalog.VERIFY_BACKUP),
            (database and database.backups, catalog.RESTORE),
            (database and database.has_source, catalog.MIGRATE),
            (self.repository and self.domains, catalog.CUTOVER),
        )
        return tuple(action for declared, action in offered if declared)
