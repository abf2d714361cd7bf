"""The configuration that every kind of target shares, and the types it is written in."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from driftgate_adapters import process
from driftgate_core.digest import Digester
from driftgate_core.errors import BackendError
from driftgate_core.model.catalog import CatalogAction
from driftgate_core.ports import Backend
from driftgate_core.redaction import Redactor, is_secret_name
from driftgate_core.text import UNITS

_LONGEST = timedelta(days=3650)
_PART = r"(\d{1,9}(?:\.\d+)?)(ms|[dhms])"


def _duration(value: object) -> timedelta:
    text = "".join(value.lower().split()) if isinstance(value, str) else ""
    if not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError('write a duration with its unit, such as "30s", "15m", "1h30m" or "2d"')
    units = {**UNITS, "ms": 0.001}
    seconds = sum(float(amount) * units[unit] for amount, unit in re.findall(_PART, text))
    if seconds > _LONGEST.total_seconds():
        raise ValueError("a duration can be ten years at most")
    return timedelta(seconds=seconds)


def _positive(value: timedelta) -> timedelta:
    if not value:
        raise ValueError("this duration must be longer than zero")
    return value


def _beside_the_file(value: Path, info: ValidationInfo) -> Path:
    base: Path = (info.context or {}).get("base", Path())
    try:
        return (base / value.expanduser()).resolve()
    except RuntimeError:
        raise ValueError("it starts with the home of an unknown user, or its links loop") from None


def _cron(value: str) -> str:
    try:
        next(CronSim(value, datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f'{error or "it never comes"}; write one like "0 6 * * 1-5"') from None
    return value


def _zone(value: str) -> str:
    try:
        return ZoneInfo(value).key
    except (KeyError, ValueError, OSError):
        raise ValueError('write a time zone such as "UTC" or "Europe/Lisbon"') from None


def _name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._/-]{0,49}", value):
        raise ValueError(
            "a name starts with a letter or digit, goes on with those or . _ / -, "
            "and has 50 characters at most"
        )
    return value


def _url(value: str) -> str:
    if not re.fullmatch(r"https?://\S+", value):
        raise ValueError("write a URL that starts with https:// or http://")
    return value.rstrip("/") + "/"


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


# One item can be written without its brackets.
OneOrMore = BeforeValidator(
    lambda value: [value] if isinstance(value, str) else value,
    json_schema_input_type=str | list[str],
)


AnyCase = BeforeValidator(_lower)
Wait = Annotated[timedelta, BeforeValidator(_duration), WithJsonSchema({"type": "string"})]
Duration = Annotated[Wait, AfterValidator(_positive)]
FilePath = Annotated[Path, AfterValidator(_beside_the_file)]
Url = Annotated[str, AfterValidator(_url)]
Name = Annotated[str, AfterValidator(_name)]
Text = Annotated[str, StringConstraints(min_length=1, pattern=r"^[^\x00]*$")]
_Variable = Annotated[str, StringConstraints(pattern=r"^[^=\x00]+$")]


class Table(BaseModel):
    """A table of the configuration file. A key that it doesn't know is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, str_strip_whitespace=True, hide_input_in_errors=True
    )


@dataclass(frozen=True)
class Provisions:
    """What a backend is given besides its own settings."""

    digest: Digester
    # The bot's environment with `.env` beneath it, where `env_from` looks.
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    own_secrets: tuple[str, ...] = field(default=(), repr=False)
    # The variables that any target's `env_from` names. No other target inherits them.
    private: frozenset[str] = frozenset()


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
    cron: Annotated[str, AfterValidator(_cron)] | None = None
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"
    timeout: Duration = timedelta(hours=1)
    env: dict[_Variable, Annotated[str, StringConstraints(strip_whitespace=False)]] = {}
    env_from: dict[_Variable, _Variable] = {}

    @model_validator(mode="after")
    def _one_schedule(self) -> Self:
        if self.every and self.cron:
            raise ValueError("give either every or cron, not both")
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
        private = (provisions.variables.get(name, "") for name in provisions.private)
        return env, Redactor([*provisions.own_secrets, *process.secrets_in(env), *private])
