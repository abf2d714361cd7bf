"""The configuration that every kind of target shares."""

import posixpath
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    ModelWrapValidatorHandler,
    PrivateAttr,
    StringConstraints,
    model_validator,
)

from driftgate_adapters.backends._shared.discovery import Discovery, SourceTree
from driftgate_adapters.backends._shared.ignore_rules import IgnoreRule
from driftgate_adapters.backends._shared.patch_kind import PatchKind
from driftgate_adapters.backends._shared.plugin_session import PluginBackend
from driftgate_adapters.backends._shared.security.rules import Rules
from driftgate_adapters.git.settings import TOP, GitSettings, host_and_path
from driftgate_adapters.identity import comparable, digest_of
from driftgate_adapters.monitoring.settings import CheckSettings
from driftgate_adapters.process import runner
from driftgate_adapters.settings import (
    AnyCase,
    Command,
    Duration,
    LabelRules,
    Name,
    OneOrMore,
    Table,
    Variable,
    Zone,
    check_cron,
)
from driftgate_core.digest import Digester
from driftgate_core.errors import Unset
from driftgate_core.model.catalog import CatalogAction, Order
from driftgate_core.model.known import VARIANT
from driftgate_core.model.plan import Plan
from driftgate_core.ports.backend import Backend, Memory
from driftgate_core.ports.tools import Diagnoser, Probe, Watcher
from driftgate_core.redaction import (
    Redactor,
    is_credential_name,
    is_named_secret,
    secrets_in,
)
from driftgate_core.workflows.runtime.memory import TemporaryMemory

_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_CREDENTIAL_EXPIRATION", "GOOGLE_CREDENTIALS")


@dataclass(frozen=True)
class Provisions:
    """What a backend is given besides its own settings."""

    digest: Digester
    # The bot's environment with `.env` beneath it, where `env_from` looks.
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    own_secrets: tuple[str, ...] = field(default=(), repr=False)
    # The variables that any `env_from` or `headers_from` names. No other target inherits them.
    private: frozenset[str] = frozenset()
    # Where the configuration is.
    folder: Path = Path()
    # Where clones and other things that can be fetched again are kept.
    cache: Path = Path()
    # The patterns of the files that no digest covers: driftgate's own, and the `not_code` key's.
    not_code: tuple[str, ...] = ()
    security: Rules = field(default_factory=Rules)
    # What the target's `env_command` printed for this session.
    fetched: Mapping[str, str] = field(default_factory=dict, repr=False)
    memory: Memory = field(default_factory=TemporaryMemory, repr=False)
    # Every target by name, this one too, for a backend that must know what the others declare.
    configured: Mapping[str, tuple["TargetSettings", "Provisions"]] = field(
        default_factory=dict, repr=False
    )
    # Shares what `env_command` printed, so that it is redacted from alerts and reasons too.
    publish_secrets: Callable[[Redactor], Awaitable[None]] | None = field(default=None, repr=False)
    # Names the policies that a plan doesn't pass, for a part of a run that has no card of its own.
    unmet_policies: Callable[[Plan], Awaitable[list[str]]] | None = field(default=None, repr=False)

    @property
    def secrets(self) -> list[str]:
        """The secret values to redact.

        A header is often a scheme and then the secret, so the bare secret is listed too.
        """
        private = [self.variables.get(name, "") for name in self.private]
        bare = (re.sub(r"(?i)^(bearer|basic|token) +", "", each) for each in private)
        named = (value for name, value in self.variables.items() if is_named_secret(name, value))
        in_urls = secrets_in(
            [value for value in self.variables.values() if "://" in value and "@" in value]
        )
        return [*self.own_secrets, *private, *bare, *named, *in_urls]


_NOT_FOR_PLANNING = {
    *("environment", "git", "delivery", "timeout", "grace"),
    *("every", "cron", "timezone", "alerts", "checks", "check_every", "watch"),
}


class TargetSettings(Table):
    kind: str
    environment: Name = "default"
    mode: Annotated[Literal["fix", "observe"], AnyCase] = "fix"
    every: Duration | None = None
    cron: Annotated[str, AfterValidator(check_cron)] | None = None
    timezone: Zone = "UTC"
    timeout: Duration = timedelta(hours=1)
    env: dict[Variable, Annotated[str, StringConstraints(strip_whitespace=False)]] = {}
    env_from: dict[Variable, Variable] = {}
    env_command: Command | None = None
    git: GitSettings | None = None
    ignore: Annotated[tuple[IgnoreRule, ...], OneOrMore] = ()
    delivery: Annotated[Name, AnyCase] = "file"
    extra_actions: Annotated[tuple[Annotated[Name, AnyCase], ...], OneOrMore] = ()
    unapplied_code: Annotated[Literal["propose", "report"], AnyCase] = "propose"
    grace: Duration | None = None

    alerts: LabelRules = ()
    checks: dict[Name, CheckSettings] = {}
    check_every: Duration | None = None

    has_drift: ClassVar[bool] = True
    # Whether its tool records what was last applied, which tells new code from drift.
    tells_code_from_drift: ClassVar[bool] = False
    # The keys whose paths are inside the repository, where there is one.
    code_keys: ClassVar[tuple[str, ...]] = ("path",)
    # Whether `path` may have `**`. That needs a root to be told from a folder inside one.
    roots_at_any_depth: ClassVar[bool] = False
    # If false, an action such as a restart can run while the repository is unreachable.
    orders_need_code: ClassVar[bool] = True
    # The kind's keys that say which real thing a target is. None for all that the kind adds.
    identity_keys: ClassVar[tuple[str, ...] | None] = None
    # The keys that tell two targets on one real thing apart. Changing them doesn't move a target.
    variant_keys: ClassVar[tuple[str, ...]] = ()
    # The keys that decide what an order does, besides the identity keys.
    digest_keys: ClassVar[tuple[str, ...]] = ()

    # The target's table, as written in the file.
    _written: dict[str, Any] = PrivateAttr(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _into_the_repository(cls, table: Any) -> Any:
        if not (isinstance(table, dict) and "git" in table):
            return table
        keys = cls.keys_in_repository(table)
        if not keys:
            raise ValueError("this kind reads no files, so git has no use here")

        def inside(value: Any) -> Any:
            if isinstance(value, list):
                return [inside(each) for each in value]
            if not isinstance(value, str) or value.strip().startswith(("/", "~")):
                return value
            if posixpath.normpath(value.strip()).startswith(".."):
                raise ValueError(f"with git, “{value}” must be inside the repository")
            return str(TOP / value.strip())

        if "path" in keys and not table.keys() & {"path", "plan_json"}:
            table = {**table, "path": "."}
        if str(table.get("path", "")).strip().startswith(("/", "~")):
            raise ValueError("with git, path is inside the repository. Leave out its first /")
        return {key: inside(value) if key in keys else value for key, value in table.items()}

    @classmethod
    def keys_in_repository(cls, table: Mapping[str, Any]) -> tuple[str, ...]:
        """Return the keys that are paths in the repository, for a table that has `git`."""
        return tuple(key for key in cls.code_keys if key in cls.model_fields)

    @model_validator(mode="wrap")
    @classmethod
    def _keep_as_written(cls, table: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        settings = validate(table)
        if isinstance(table, dict):
            settings._written = table
        return settings

    def _identity_keys(self) -> tuple[str, ...]:
        if self.identity_keys is None:
            return tuple(type(self).model_fields.keys() - TargetSettings.model_fields.keys())
        return self.identity_keys

    def identity(self) -> str:
        """Return a hash that stays the same when the target is renamed or changes environment."""
        facts = self._comparable(*self._identity_keys(), "env", "env_command")
        if self.env_from:
            facts["env_from"] = self.env_from
        if self.git:
            facts["git"] = (host_and_path(self.git.url), self.git.ref)
        location, variant = digest_of(self.kind, facts), self._comparable(*self.variant_keys)
        return location + VARIANT + digest_of(self.kind, variant) if variant else location

    def _comparable(self, *keys: str) -> dict[str, Any]:
        """Return these keys' values for comparing.

        Defaults are left out, so that a key that a later release adds changes no identity.
        """
        fields, given = type(self).model_fields, self.model_fields_set
        values = {
            key: comparable(value, self._written.get(key))
            for key in keys
            if key in given and (value := getattr(self, key)) != fields[key].default
        }
        return {key: value for key, value in values.items() if value != {}}

    def pattern(self) -> Path | None:
        """Return the target's `path` if it has a `*`, and so stands for many roots."""
        path = getattr(self, "path", None)
        return path if isinstance(path, Path) and "*" in str(path) and not path.exists() else None

    def for_root(self, pattern: Path, root: Path, folders: Sequence[str]) -> Self:
        """Return the settings for one root of a pattern.

        `folders` are what the parts with a `*` matched.
        """
        settings, matched = self.moved(pattern, root), iter(folders)
        parts = str(self._written.get("path", "")).split("/")
        path = "/".join(next(matched, part) if "*" in part else part for part in parts)
        settings._written = {**self._written, "path": path}
        return settings

    def code_paths(self) -> list[Path]:
        values = (getattr(self, key, None) for key in self.code_keys)
        return [
            path
            for each in values
            for path in (each if isinstance(each, tuple) else [each])
            if isinstance(path, Path)
        ]

    def main_path(self) -> Path | None:
        """Return the path whose git history is that of the target's code, if there is one."""
        return getattr(self, "path", None)

    def repository_paths(self) -> list[str]:
        return [
            path.relative_to(TOP).as_posix()
            for path in self.code_paths()
            if path.is_relative_to(TOP)
        ]

    def watched_paths(self, provisions: Provisions) -> list[str]:
        """Return the paths in the repository at which a push can change the target's plan."""
        return self.repository_paths()

    def moved(self, old: Path, new: Path) -> Self:
        """Return a copy whose code paths under `old` are under `new` instead."""

        def move(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(move, value))
            inside = isinstance(value, Path) and value.is_relative_to(old)
            return new / value.relative_to(old) if inside else value

        keys = (key for key in self.code_keys if hasattr(self, key))
        return self.model_copy(update={key: move(getattr(self, key)) for key in keys})

    def output_paths(self) -> dict[str, Path]:
        """Return the paths that driftgate writes for this target, by key.

        No two targets may share one.
        """
        return {}

    def code_suffixes(self) -> tuple[str, ...]:
        """Return the file suffixes that mark a folder as code for this kind."""
        return (".yaml", ".yml", ".json")

    def patch_verbs(self) -> tuple[str, ...]:
        """Return the verbs that can make a patch for the target's code."""
        return ()

    def patch_kind(self, order: Order, provisions: Provisions) -> PatchKind[Self]:
        """Return how an order's verb makes its patch. `accept` uses the backend instead."""
        raise NotImplementedError

    def for_planning(self) -> object:
        """Return all the settings that affect plans, as written. Schedules and checks don't."""
        return self.identity(), self._comparable(
            *type(self).model_fields.keys() - _NOT_FOR_PLANNING
        )

    def for_digest(self) -> object:
        """Return the keys that decide where and how an order runs, without defaults."""
        keys = {*self._identity_keys(), *self.digest_keys, "env_from", "env_command"}
        # A checkout can be in another folder each time.
        keys -= set(self.code_keys if self.git else ())
        source = self.git and (host_and_path(self.git.url), self.git.ref)
        return self.kind, self._comparable(*keys), source, self.digested_env()

    @model_validator(mode="after")
    def _one_schedule(self) -> Self:
        if self.every and self.cron:
            raise ValueError("give either every or cron, not both")
        if not self.is_checked() and (
            self.check_every or (not self.has_drift and (self.every or self.cron))
        ):
            raise ValueError("it has no checks to run on that schedule")
        return self

    @model_validator(mode="after")
    def _can_wait_for_a_pipeline(self) -> Self:
        if not self.tells_code_from_drift and (self.grace or self.unapplied_code == "report"):
            key = "grace" if self.grace else 'unapplied_code = "report"'
            raise ValueError(
                f"{key} can't work here, since kind “{self.kind}” can't tell new code from drift. "
                'Remove it. If only a pipeline may apply this target, set mode = "observe"'
            )
        return self

    @model_validator(mode="after")
    def _can_deliver(self) -> Self:
        if self.delivery == "github":
            if not (self.git and self.git.token_from):
                raise ValueError("a pull request needs git, with a token_from")
            if not (host_and_path(self.git.url)[0] or (self.git.api_url and self.git.project)):
                raise ValueError("git.url names no host, so give git.api_url and git.project")
        return self

    def observe_only(self) -> str | None:
        return 'this target has mode = "observe"' if self.mode == "observe" else None

    def actions(self) -> tuple[CatalogAction, ...]:
        return ()

    def all_checks(self) -> dict[str, CheckSettings]:
        return self.checks

    def local_probe(self) -> Probe | None:
        """Return the probe for checks that send no request, if the kind has any."""
        return None

    def watcher(self, provisions: Provisions) -> Watcher | None:
        """Return what follows the target's changes between scans, if anything does."""
        return None

    def diagnoser(self, provisions: Provisions) -> Diagnoser | None:
        """Return what says why a workload is unhealthy, if the kind has workloads."""
        return None

    def is_checked(self) -> bool:
        return bool(self.all_checks() or self.local_probe())

    def check_interval(self) -> timedelta | None:
        return self.check_every

    def timetable(self) -> Mapping[str, str]:
        """Return the cron of each action that runs on a schedule."""
        return {}

    def has_hosts(self) -> bool:
        return False

    @classmethod
    def discover(cls, tree: SourceTree) -> Discovery:
        """Return the targets of this kind that `driftgate init` suggests for a repository."""
        return Discovery(())

    def backend(self, provisions: Provisions) -> Backend | PluginBackend:
        """Return the target's backend.

        Open its sessions through `plugin_guard.backend_of`, which gives both types one interface.
        """
        raise NotImplementedError

    async def checkup(self, provisions: Provisions) -> str:
        """Return what will run this target, or raise a `BackendError` that says what to fix."""
        raise NotImplementedError

    def plain_env(self) -> dict[str, str]:
        """Return `env` without its secrets."""
        return {name: value for name, value in self.env.items() if not is_credential_name(name)}

    def digested_env(self) -> dict[str, str]:
        """Return the part of `env` that digests cover.

        Credentials are left out, so they can be renewed. Digests cover their account instead.
        """
        return {name: value for name, value in self.plain_env().items() if name not in _CREDENTIALS}

    def tool_environment(
        self, provisions: Provisions, unwanted: tuple[str, ...] = ()
    ) -> tuple[dict[str, str], Redactor]:
        """Return the environment for this target's tool, and a redactor that knows its secrets.

        `unwanted` has the prefixes of inherited variables that would change what the tool does.
        """
        for source in self.env_from.values():
            if source not in provisions.variables:
                raise Unset("env_from", source)
        named = {name: provisions.variables[source] for name, source in self.env_from.items()}
        inherited = runner.inherited_environment().items()
        env = {
            name: value
            for name, value in inherited
            if not name.startswith(unwanted) and name not in provisions.private
        }
        env |= self.env | named
        redactor = Redactor([*provisions.secrets, *secrets_in(env)])
        redactor.keep_in_names(f"{rule.address} {rule.attribute}" for rule in self.ignore)
        # A command such as `env` also prints what it inherited, which doesn't make that a secret.
        changed = {
            name: value for name, value in provisions.fetched.items() if env.get(name) != value
        }
        redactor.learn(changed)
        env |= changed
        return env, redactor
