"""What scans and runs leave in a target's memory for its watch, which may be on another server."""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import astuple
from datetime import UTC, datetime, timedelta

from driftgate_adapters.backends.kubernetes.objects import Json, Ref, dig
from driftgate_core.errors import Refusal
from driftgate_core.model.memo import Memo
from driftgate_core.ports.backend import Memory

# The memos' addresses. No object has one like them.
_OBJECTS, _OWN_WRITES = "(watched objects)", "(own writes)"
# How long a watch waits for a run to say what it wrote. The run may have been killed.
_LONGEST_APPLY = timedelta(minutes=1)


async def remember_objects(memory: Memory, refs: Iterable[Ref]) -> None:
    listed = {"objects": sorted(list(astuple(ref)) for ref in refs)}
    if (await memory.recall()).get(_OBJECTS) != Memo(listed):
        await memory.remember({_OBJECTS: listed})


def objects(memos: Mapping[str, Memo]) -> frozenset[Ref]:
    """Return the objects that were declared at the last scan."""
    memo = memos.get(_OBJECTS)
    return frozenset(Ref(*parts) for parts in (memo.data["objects"] if memo else ()))


def write_id(before: Json | None, after: Json | None) -> str:
    """Identify the write that turned one state of an object into another."""
    if after is None:
        return f"{dig(before, 'metadata', 'uid')} deleted"
    return f"{dig(after, 'metadata', 'uid')} {dig(after, 'metadata', 'resourceVersion')}"


@asynccontextmanager
async def recording_writes(memory: Memory | None) -> AsyncIterator[list[str]]:
    """Yield a list for the IDs of a run's writes, which the watch then knows as driftgate's own.

    A field manager's name wouldn't do: any client can take it, and a removal has none.
    """

    async def remember(data: Json) -> None:
        # Without it there is one scan too many, which is no reason to fail a run.
        with suppress(Refusal):
            if memory:
                await memory.remember({_OWN_WRITES: data})

    written: list[str] = []
    await remember({"applying_until": (datetime.now(UTC) + _LONGEST_APPLY).isoformat()})
    try:
        yield written
    finally:
        await remember({"written": written})


def is_applying(memos: Mapping[str, Memo]) -> bool:
    until = memos[_OWN_WRITES].data.get("applying_until") if _OWN_WRITES in memos else None
    return until is not None and datetime.now(UTC) < datetime.fromisoformat(until)


def own_writes(memos: Mapping[str, Memo]) -> frozenset[str]:
    return frozenset(memos[_OWN_WRITES].data.get("written", ()) if _OWN_WRITES in memos else ())
