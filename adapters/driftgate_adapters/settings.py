"""The types that the configuration is written in."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from driftgate_core.model.catalog import Labels
from driftgate_core.text import read_duration


def _positive(value: timedelta) -> timedelta:
    if not value:
        raise ValueError("this duration must be longer than zero")
    return value


def _relative_to_config(value: Path, info: ValidationInfo) -> Path:
    base: Path = (info.context or {}).get("base", Path())
    try:
        return (base / value.expanduser()).resolve()
    except RuntimeError:
        raise ValueError("it starts with the home of an unknown user, or its links loop") from None


def check_cron(value: str) -> str:
    try:
        next(CronSim(value, datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f'{error or "it matches no date"}; write one like "0 6 * * 1-5"') from None
    return value


def _zone(value: str) -> str:
    try:
        return ZoneInfo(value).key
    except (KeyError, ValueError, OSError):
        raise ValueError('write a time zone such as "UTC" or "Europe/Lisbon"') from None


LONGEST_NAME = 50


def _name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._/-]*", value) or len(value) > LONGEST_NAME:
        raise ValueError(
            "a name starts with a letter or digit, continues with letters, digits or . _ / -, "
            f"and has {LONGEST_NAME} characters at most"
        )
    return value


def _address(value: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#]+\S*", value, re.I):
        raise ValueError("write a URL that starts with https:// or http://")
    try:
        urlsplit(value).port  # noqa: B018 - reading it is what checks it
    except ValueError:
        raise ValueError("its host or port isn't valid") from None
    return value


def like(pattern: str, advice: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(advice)
        return value

    return AfterValidator(check)


def _words(value: object) -> object:
    if isinstance(value, str):
        raise ValueError('no shell reads it, so write a list of words, such as ["make", "dist"]')
    return value


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


# One item can be written without its brackets.
OneOrMore = BeforeValidator(
    lambda value: [value] if isinstance(value, str) else value,
    json_schema_input_type=str | list[str],
)


AnyCase = BeforeValidator(_lower)
Wait = Annotated[timedelta, BeforeValidator(read_duration), WithJsonSchema({"type": "string"})]
Duration = Annotated[Wait, AfterValidator(_positive)]
FilePath = Annotated[Path, AfterValidator(_relative_to_config)]
Address = Annotated[str, AfterValidator(_address)]
# The root of an API.
Url = Annotated[Address, AfterValidator(lambda url: url.rstrip("/") + "/")]
Zone = Annotated[str, AfterValidator(_zone)]
Name = Annotated[str, AfterValidator(_name)]
Text = Annotated[str, StringConstraints(min_length=1, pattern=r"^[^\x00]*$")]
Scalar = Annotated[
    Text,
    BeforeValidator(
        lambda value: str(value) if type(value) is int else value, json_schema_input_type=str | int
    ),
]
_Argument = Annotated[Scalar, StringConstraints(strip_whitespace=False, min_length=0)]
Command = Annotated[tuple[_Argument, ...], Field(min_length=1), BeforeValidator(_words)]
_Rule = Annotated[dict[Text, Scalar], Field(min_length=1)]
# One table of labels, or a list of them.
LabelRules = Annotated[
    tuple[_Rule, ...],
    BeforeValidator(
        lambda value: [value] if isinstance(value, dict) else value,
        json_schema_input_type=_Rule | list[_Rule],
    ),
]
Variable = Annotated[str, StringConstraints(pattern=r"^[^=\x00]+$")]
VariableName = Annotated[
    str, like(r"[A-Za-z_]\w*", 'write the name of a variable, such as "DATABASE_URL"')
]


class Table(BaseModel):
    """A table of the configuration file. A key that it doesn't know is an error."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        str_strip_whitespace=True,
        hide_input_in_errors=True,
        defer_build=True,
    )


class Connection(Table):
    """How to sign in to an HTTP server, and whom to trust."""

    headers_from: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], Variable] = {}
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None

    @model_validator(mode="after")
    def _whole_pair(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")
        return self


def labels_of(rules: tuple[dict[str, str], ...]) -> tuple[Labels, ...]:
    return tuple(tuple(rule.items()) for rule in rules)
