"""The keys of a runbook."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    ModelWrapValidatorHandler,
    PrivateAttr,
    StrictInt,
    model_validator,
)

from driftgate_adapters.backends.runbooks import template
from driftgate_adapters.settings import (
    Address,
    AnyCase,
    Command,
    Connection,
    Duration,
    FilePath,
    LabelRules,
    Name,
    OneOrMore,
    Scalar,
    Table,
    Text,
    Wait,
    labels_of,
)
from driftgate_core.errors import Refusal
from driftgate_core.model.catalog import CatalogAction, Parameter
from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from driftgate_core.policy.orders import checked
from driftgate_core.redaction import is_credential_name
from driftgate_core.text import some

# A form has room for this many on Discord.
_MAX_PARAMETERS = 4
_MAX_STEPS = 30
_KINDS = {
    "run": set(),
    "playbook": {"inventory", "vars"},
    "action": {"params"},
    "http": {"method", "send", "status", *Connection.model_fields},
    "pause": set(),
}


def _pattern(value: str) -> str:
    try:
        re.compile(value)
    except re.error as error:
        raise ValueError(f"it isn't a regular expression: {error}") from None
    return value


def _without(table: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in keys}


def _parameter_name(value: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,29}", value) or value in (
        "action",
        "target",
        "parameters",
    ):
        raise ValueError("name it in lower-case letters, and not action, target or parameters")
    if is_credential_name(value):
        raise ValueError("a parameter is shown and stored. Give the target env_from for a secret")
    return value


class ParameterSettings(Table):
    pattern: Annotated[Text, AfterValidator(_pattern)] | None = None
    choices: Annotated[tuple[Scalar, ...], Field(min_length=1)] | None = None
    min: Annotated[StrictInt, Field(ge=0)] = 0
    max: Annotated[StrictInt, Field(lt=10**9)] | None = None
    default: Scalar | None = None
    from_label: Text | None = None

    def parameter(self, name: str) -> Parameter:
        allowed: str | range | tuple[str, ...]
        if self.choices:
            allowed, form, example = (
                self.choices,
                f"one of {some(self.choices, 10)}",
                self.choices[0],
            )
        elif self.max is not None:
            allowed, example = range(self.min, self.max + 1), str(self.min)
            form = f"a whole number from {self.min:,} to {self.max:,}"
        else:
            allowed, example = self.pattern or "", name.upper()
            form = f"text that matches {self.pattern}, and doesn't start with a dash"
        return Parameter(
            name,
            form,
            self.default or example,
            allowed,
            self.default is None,
            False,
            self.default,
            self.from_label or "",
        )

    @model_validator(mode="after")
    def _one_type(self) -> Self:
        types = (self.pattern, self.choices, self.max)
        if sum(each is not None for each in types) != 1 or (
            self.min and self.min > (self.max or 0)
        ):
            raise ValueError("give exactly one of pattern, choices, or min and max")
        try:
            fits = self.default is None or checked(self.parameter(""), self.default) == self.default
        except Refusal as refusal:
            raise ValueError(f"its default can't be checked. {refusal}".rstrip(".")) from None
        if not fits:
            raise ValueError(f"its default should be {self.parameter('').form}")
        return self


class StepSettings(Connection):
    name: Annotated[Text, Field(max_length=80)] | None = None
    timeout: Duration = timedelta(minutes=10)
    run: Command | None = None
    playbook: Text | None = None
    inventory: Annotated[tuple[Text, ...], OneOrMore] = ()
    vars: dict[str, JsonValue] = {}
    action: Annotated[Text, AnyCase] | None = None
    params: dict[str, Scalar] = {}
    http: Address | None = None
    method: Annotated[Literal["get", "post", "put", "patch", "delete"], AnyCase] = "get"
    send: JsonValue = Field(None, alias="json")
    status: Annotated[StrictInt, Field(ge=100, le=599)] | None = None
    pause: Text | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        given = self.model_fields_set
        if len(kinds := given & _KINDS.keys()) != 1:
            raise ValueError(f"a step has exactly one of {', '.join(_KINDS)}")
        (kind,) = kinds
        if stray := sorted(given - {kind, "name", "timeout", *_KINDS[kind]}):
            raise ValueError(f"{stray[0].replace('send', 'json')} doesn't go with {kind}")
        if self.run and template.names_in(template.code_in(self.run)):
            raise ValueError(
                "a parameter can't be the program, or part of what a shell or ssh reads. "
                'Pass it as an argument: ["sh", "-c", "echo \\"$1\\"", "sh", "{name}"]'
            )
        host = self.http and re.split(r"[/?#]", self.http)[2]
        if template.names_in([self.playbook, self.inventory, self.action, host]):
            raise ValueError("a parameter can't choose the playbook, inventory, action or host")
        return self


_Steps = Annotated[tuple[StepSettings, ...], Field(max_length=_MAX_STEPS)]


class RunbookSettings(Table):
    description: Annotated[Text, Field(max_length=300)]
    targets: Annotated[tuple[Name, ...], OneOrMore, Field(min_length=1)]
    reversibility: Annotated[Reversibility, AnyCase]
    impact: Annotated[Impact, AnyCase]
    params: Annotated[
        dict[Annotated[str, AfterValidator(_parameter_name)], ParameterSettings],
        Field(max_length=_MAX_PARAMETERS),
    ] = {}
    on: LabelRules = ()
    # Where its steps run.
    path: FilePath = Field(default=Path(), validate_default=True)
    steps: Annotated[_Steps, Field(min_length=1)]
    verify: _Steps = ()
    undo: _Steps = ()
    verify_undo: _Steps = ()
    verify_timeout: Wait = timedelta(seconds=10)
    clear_timeout: Wait = timedelta(minutes=10)
    clear_for: Wait | None = None

    # Its table, as the file has it.
    _written: dict[str, Any] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _keep_as_written(cls, table: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        settings = validate(table)
        if isinstance(table, dict):
            settings._written = table
        return settings

    @property
    def every_step(self) -> tuple[StepSettings, ...]:
        return (*self.steps, *self.verify, *self.undo, *self.verify_undo)

    @property
    def envelope(self) -> Envelope:
        return Envelope(self.reversibility, self.impact)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        used = template.names_in([step.model_dump() for step in self.every_step])
        if unknown := sorted(used - self.params.keys()):
            raise ValueError(f"a step uses {{{unknown[0]}}}, which isn't under params")
        if any(step.pause for step in (*self.verify, *self.undo, *self.verify_undo)):
            raise ValueError("only steps can pause, not verify or undo")
        for key, steps in (("verify", self.verify), ("verify_undo", self.verify_undo)):
            if any(step.action for step in steps):
                raise ValueError(f"{key} is tried repeatedly, so it can't run an action")
        if self.verify_undo and not self.undo:
            raise ValueError("verify_undo looks at what undo did, so it needs undo steps")
        for name, each in self.params.items() if self.on else ():
            if each.default is None and not each.from_label:
                raise ValueError(f"with on, params.{name} needs a from_label or a default")
        return self

    def as_written(self) -> dict[str, Any]:
        """Return the keys that say what it does. Paths stay as written, wherever the file is."""
        return _without(self._written, "description", "targets", "on")

    def for_version(self) -> object:
        """Return what its version covers. Step names and time limits don't change what it does."""
        written = self._written
        steps = [
            [_without(step, "name", "timeout") for step in written.get(part, ())]
            for part in ("steps", "verify", "undo", "verify_undo")
        ]
        return steps, written.get("params"), written.get("path"), self.envelope.for_digest()

    def action(self, name: str) -> CatalogAction:
        parameters = tuple(each.parameter(key) for key, each in self.params.items())
        summary = self.description.rstrip(".") + "."
        return CatalogAction(name, summary, self.envelope, parameters, True, labels_of(self.on))
