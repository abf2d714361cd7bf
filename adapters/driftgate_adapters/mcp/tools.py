"""Converts the verbs to typed MCP tools, and a tool call to a request."""

from dataclasses import dataclass
from typing import Annotated, Any

from mcp import types
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from driftgate_core.commands.params import Param, Shape
from driftgate_core.commands.verbs import VERBS, Verb
from driftgate_core.errors import Code, Refusal
from driftgate_core.model.actor import Actor, Origin
from driftgate_core.model.agent import LONGEST_REASON, AgentRequest
from driftgate_core.model.request import Request
from driftgate_core.text import clip, suggestion

_PAGE = 50
_TYPES: dict[Shape, Any] = {
    Shape.WORD: str,
    Shape.TEXT: str,
    Shape.WORDS: list[str],
    Shape.FLAG: bool,
}
_BY_NAME: dict[str, Any] = {
    "id": int | str,
    "of": int | str,
    "page": int,
    "finding": list[int | str],
    "parameters": dict[str, str | int],
}
# Help text that replaces the chat's, where a program needs other words.
_HELP = {
    "id": "A proposal's number.",
    "parameters": 'Such as {"workload": "deployment/web"}. “actions” lists them.',
}
_AGENT_REQUEST: dict[str, Any] = {
    "reason": Annotated[
        str, Field(max_length=LONGEST_REASON, description="Why. People see it as your claim.")
    ],
    "token": (str, Field("", description="Leave it out at first. The answer has the one to send.")),
}
_TWO_CALLS = (
    " Without a token it changes nothing, and answers confirmation-required with the plan and a "
    "token. Call again with that token to propose exactly that plan."
)
_CONFIG = ConfigDict(extra="forbid", hide_input_in_errors=True)


class Waiting(BaseModel):
    model_config = _CONFIG

    id: int = Field(description=_HELP["id"])
    seconds: float = Field(50, ge=0, le=3600, description="How long to wait at most.")


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[BaseModel]
    read_only: bool = True
    destructive: bool = False

    def listed(self) -> types.Tool:
        return types.Tool(
            name=self.name,
            description=self.description,
            input_schema=self.arguments.model_json_schema(),
            annotations=types.ToolAnnotations(
                read_only_hint=self.read_only, destructive_hint=self.destructive
            ),
        )

    def read(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Validate the arguments. A null counts as left out, because some clients send nulls."""
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            return self.arguments.model_validate(given).model_dump()
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{clip(str(first['loc'][0]), 40)}: {first['msg']}"
            takes = ", ".join(self.arguments.model_fields) or "nothing"
            raise Refusal(Code.USAGE, f"{problem}. {self.name} takes {takes}.") from None


def _field(verb: Verb, param: Param) -> Any:
    kind = _BY_NAME.get(param.name, _TYPES[param.shape])
    words = param.help if verb.name == "show" else _HELP.get(param.name, param.help)
    # There is no thread to take an ID from.
    if param.required or param.name == "id":
        return Annotated[kind, Field(description=words)]
    return kind | None, Field(None, description=words)


def _tool(verb: Verb) -> Tool:
    fields = {each.name: _field(verb, each) for each in verb.params}
    fields |= _AGENT_REQUEST if verb.signature.proposes else {}
    return Tool(
        verb.name,
        verb.summary + (_TWO_CALLS if verb.signature.proposes else ""),
        create_model(verb.name, __config__=_CONFIG, **fields),
        read_only=not verb.acts,
        destructive=verb.acts,
    )


WAIT = Tool("wait", "Wait for a proposal to end, and get it with its receipt.", Waiting)
TOOLS = {verb.name: _tool(verb) for verb in VERBS.values() if verb.for_agents} | {WAIT.name: WAIT}


def _words(value: object) -> list[str]:
    if isinstance(value, dict):
        return [f"{name}={each}" for name, each in value.items()]
    if isinstance(value, list):
        return [str(each) for each in value]
    return [] if value is True else [str(value)]


def request(actor: Actor, name: str, arguments: dict[str, Any]) -> Request:
    """Build the request. A verb that isn't a tool goes to the core, which refuses and audits it."""
    if name not in TOOLS and name not in VERBS:
        hint = suggestion(name, TOOLS)
        raise Refusal(Code.UNKNOWN_VERB, f"There is no tool “{clip(name, 40)}”.{hint}")
    values = TOOLS[name].read(arguments) if name in TOOLS else {}
    agent_request = AgentRequest(values.pop("reason", ""), values.pop("token", ""))
    given = {
        key: _words(value)
        for key, value in values.items()
        if value is not None and value is not False
    }
    return Request(
        actor, Origin(), (name,), given=given, agent_request=agent_request, page_size=_PAGE
    )
