"""The parts of the tool's JSON that driftgate reads. Any other key may have any value."""

from typing import Annotated, Any, Required

from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

_Object = dict[str, Any]


class _Change(TypedDict, total=False):
    actions: Required[Annotated[list[str], Field(min_length=1)]]
    replace_paths: list[list[Any]] | None
    importing: _Object | None


class _Entry(TypedDict, total=False):
    address: Required[str]
    change: Required[_Change]
    previous_address: str
    deposed: str | None
    mode: str
    type: str
    action_reason: str


class _Resource(TypedDict, total=False):
    address: Required[str]
    mode: str
    values: _Object | None
    depends_on: list[str] | None


class _Module(TypedDict, total=False):
    resources: list[_Resource] | None
    child_modules: "list[_Module] | None"


class _Values(TypedDict, total=False):
    root_module: _Module | None
    outputs: dict[str, _Object] | None


class _State(TypedDict, total=False):
    values: _Values | None


class _Provisioner(TypedDict, total=False):
    type: Required[str]
    expressions: _Object | None


class _Block(TypedDict, total=False):
    address: Required[str]
    expressions: _Object | None
    provisioners: list[_Provisioner] | None
    depends_on: list[str]


class _Call(TypedDict, total=False):
    module: "_Code | None"
    expressions: dict[str, _Object | None] | None


class _Code(TypedDict, total=False):
    resources: list[_Block] | None
    module_calls: dict[str, _Call] | None
    variables: dict[str, _Object] | None
    outputs: _Object | None


class _Configuration(TypedDict, total=False):
    root_module: _Code | None
    provider_config: dict[str, _Object] | None


class _Invocation(TypedDict):
    address: str


class _Check(TypedDict):
    address: _Object


class _Shown(_State, total=False):
    timestamp: str | None
    errored: bool | None
    variables: dict[str, _Object | None] | None
    planned_values: _Values | None
    prior_state: _State | None
    resource_changes: list[_Entry] | None
    resource_drift: list[_Entry] | None
    output_changes: dict[str, _Change] | None
    deferred_changes: list[Any] | None
    action_invocations: list[_Invocation] | None
    checks: list[_Check] | None
    configuration: _Configuration | None


class _Position(TypedDict):
    line: int


class _Range(TypedDict):
    filename: str
    start: _Position


class _Diagnostic(TypedDict, total=False):
    summary: Required[str]
    detail: str
    address: str | None
    range: _Range | None


class _Hooked(TypedDict):
    addr: str


class _Hook(TypedDict, total=False):
    resource: _Hooked


class _Drift(_Hook, total=False):
    action: str


class _Event(TypedDict, total=False):
    type: str
    hook: _Hook | None
    change: _Drift
    diagnostic: _Diagnostic


# A plan or a state.
SHOWN = TypeAdapter(_Shown)
EVENT = TypeAdapter(_Event)
