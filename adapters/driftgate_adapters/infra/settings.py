"""The configuration that every kind of target shares."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    StringConstraints,
    model_validator,
)

from driftgate_adapters import process
from driftgate_adapters.monitoring.settings import CheckSettings
from driftgate_adapters.settings import (
    AnyCase,
    Duration,
    LabelRules,
    Name,
    Table,
    Variable,
    Zone,
    check_cron,
)
from driftgate_core.digest import Digester
from driftgate_core.errors import BackendError
from driftgate_core.model.catalog import CatalogAction
from driftgate_core.ports import Backend
from driftgate_core.redaction import Redactor, is_secret_name


@dataclass(frozen=True)
class Provisions:
    """What a backend is given besides its own settings."""

    digest: Digester
    # The bot's environment with `.env` beneath it, where `env_from` looks.
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    own_secrets: tuple[str, ...] = field(default=(), repr=False)
    # The variables that any `env_from` or `headers_from` names. No other target inherits them.
    private: frozenset[str] = frozenset()

    @property
    def secrets(self) -> list[str]:
        """A header's value is often a scheme and then the secret itself."""
        private = [self.variables.get(name, "") for name in self.private]
        bare = (re.sub(r"(?i)^(bearer|basic|token) +", "", each) for each in private)
        return [*self.own_secrets, *private, *bare]


def locate(names: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """Those of the programs that are installed. At least one is."""
    if found := [path for name in names if (path := shutil.which(name, path=env.get("PATH")))]:
        return found
    raise BackendError(
        f"{' or '.join(names)} isn't on PATH. Install it, or give the target its full path."
    )


def require_paths(*paths: Path | None) -> None:
    for path in paths:
        if path and not path.exists():
            raise BackendError(f"{path} doesn't exist. Paths are relative to the configuration.")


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

    alerts: LabelRules = ()
    checks: dict[Name, CheckSettings] = {}
    check_every: Duration | None = None

    has_drift: ClassVar[bool] = True

    @model_validator(mode="after")
    def _one_schedule(self) -> Self:
        if self.every and self.cron:
            raise ValueError("give either every or cron, not both")
        if not self.checks and (
            self.check_every or (not self.has_drift and (self.every or self.cron))
        ):
            raise ValueError("it has no checks to run on that schedule")
        return self

    def observe_only(self) -> str | None:
        return 'this target has mode = "observe"' if self.mode == "observe" else None

    def actions(self) -> tuple[CatalogAction, ...]:
        return ()

    def backend(self, provisions: Provisions) -> Backend:
        raise NotImplementedError

    async def checkup(self, provisions: Provisions) -> str:
        """What will run this target. Raises `BackendError`, with the mend, if it can't be run."""
        raise NotImplementedError

    def plain_env(self) -> dict[str, str]:
        """The part of `env` that a digest covers. Credentials can be renewed without harm."""
        return {name: value for name, value in self.env.items() if not is_secret_name(name)}

    def tool_environment(
        self, provisions: Provisions, unwanted: tuple[str, ...] = ()
    ) -> tuple[dict[str, str], Redactor]:
        """The environment for this target's tool, and a redactor that knows its secrets.

        `unwanted` has the prefixes of inherited variables that would change what the tool does.
        """
        for source in self.env_from.values():
            if source not in provisions.variables:
                raise BackendError(f"env_from names {source}, which isn't set here or in .env.")
        fetched = {name: provisions.variables[source] for name, source in self.env_from.items()}
        inherited = process.inherited_environment().items()
        env = {
            name: value
            for name, value in inherited
            if not name.startswith(unwanted) and name not in provisions.private
        }
        env |= self.env | fetched
        return env, Redactor([*provisions.secrets, *process.secrets_in(env)])
