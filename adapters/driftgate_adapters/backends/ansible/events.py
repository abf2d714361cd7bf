"""Parsing and validating the JSON lines that the callback prints."""

import os
from typing import Annotated, Any, Literal, NotRequired

from pydantic import AfterValidator, Field, FiniteFloat, TypeAdapter
from typing_extensions import TypedDict

from driftgate_adapters import nesting
from driftgate_adapters.backends._shared.shapes import first_mismatch
from driftgate_core.errors import BackendError
from driftgate_core.text import clip, one_line

_EVENT_PREFIX = '{"driftgate":'


def _path(text: str) -> str:
    if b"\0" in os.fsencode(text):
        raise ValueError("no path has a NUL")
    return text


class _Secret(TypedDict):
    value: Any


class _Lookup(_Secret):
    plugin: str
    terms: Any


class _Code(TypedDict):
    path: Annotated[str, AfterValidator(_path)]


class _Inventory(TypedDict):
    hosts: list[str]
    implicit: list[str]
    groups: list[str]
    empty: list[str]


class _Play(TypedDict):
    play: str
    name: str
    hosts: list[str]
    lost: list[str]


class _Group(TypedDict):
    name: str
    hosts: list[str]


class _Tags(TypedDict):
    tags: list[str]


class _Serial(TypedDict):
    play: str
    hosts: list[str]
    sizes: Annotated[list[str], Field(min_length=1)]


class _Batch(TypedDict):
    play: str
    hosts: list[str]
    waiting: list[str]
    failed: list[str]
    last: bool


class _Handler(TypedDict):
    id: str
    name: str


class _Found(TypedDict):
    number: int
    play: str
    id: str


class _Start(TypedDict):
    host: str
    task: str
    play: str
    name: str
    label: str
    subject: str
    includes: list[str]
    action: str
    where: Annotated[list[Any], Field(min_length=1)]
    handler: bool
    handles: list[str]
    notifies: list[_Handler]
    follows: list[str]
    really_runs: bool
    never_runs: bool
    reads: list[str]
    sets: list[str | float | bool | None]
    notify: NotRequired[str | list[Any] | None]


class _FileTimes(TypedDict):
    mtime: FiniteFloat
    ctime: FiniteFloat
    content: bool


class _Part(TypedDict):
    given: dict[str, Any]
    items: "list[_Part]"
    item: str
    removes: Literal["", "setting", "data"]
    file_times: NotRequired[_FileTimes]
    awaits: NotRequired[str]


class _Result(_Part):
    host: str
    task: str
    status: Literal["ok", "skipped", "ignored", "failed", "unreachable"]
    delegates: list[str]
    notifies: list[_Handler]


class _End(TypedDict):
    failed: list[str]


class _Broken(TypedDict):
    error: str


_SHAPES: dict[str, TypeAdapter[Any]] = {
    "secret": TypeAdapter(_Secret),
    "lookup": TypeAdapter(_Lookup),
    "code": TypeAdapter(_Code),
    "inventory": TypeAdapter(_Inventory),
    "play": TypeAdapter(_Play),
    "group": TypeAdapter(_Group),
    "tags": TypeAdapter(_Tags),
    "serial": TypeAdapter(_Serial),
    "batch": TypeAdapter(_Batch),
    "found": TypeAdapter(_Found),
    "start": TypeAdapter(_Start),
    "result": TypeAdapter(_Result),
    "end": TypeAdapter(_End),
    "broken": TypeAdapter(_Broken),
}


def unreadable(cause: str) -> BackendError:
    return BackendError(
        f"driftgate can't read this Ansible's results ({clip(one_line(cause), 200)}). "
        "It is tested with ansible-core 2.19 and 2.20."
    )


def read(line: str) -> dict[str, Any] | None:
    """Parse one event. Return None for a line that the callback didn't print."""
    if not line.startswith(_EVENT_PREFIX):
        return None
    try:
        event: dict[str, Any] = nesting.load_json(line, "A result or secret from Ansible")
    except ValueError:
        raise unreadable("a line isn't complete JSON") from None
    kind = str(event["driftgate"])
    if kind not in _SHAPES:
        raise unreadable("an event has an unknown type")
    if location := first_mismatch(_SHAPES[kind], event):
        raise unreadable(f"a “{kind}” event is malformed at {location}")
    if kind == "broken":
        raise unreadable(event["error"])
    return event
