"""The remote calls. Their annotations define the format of each question and answer."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from driftgate_adapters.store.forms import stored
from driftgate_adapters.store.rpc import Question
from driftgate_bot.server.remote import sealing
from driftgate_core.errors import Code, Refusal
from driftgate_core.model.actor import Actor, platform_of
from driftgate_core.model.catalog import Order
from driftgate_core.model.diagnosis import Diagnosis, Inquiry, LogTail
from driftgate_core.model.inventory import Inventory
from driftgate_core.model.patch import Patch, Sent
from driftgate_core.model.plan import Plan
from driftgate_core.model.survey import Survey
from driftgate_core.model.symptom import Reading
from driftgate_core.workflows.findings import checks
from driftgate_core.workflows.health import diagnosis
from driftgate_core.workflows.runtime import presence
from driftgate_core.workflows.runtime.context import Context


async def plan(ctx: Context, target: str, only: Sequence[str]) -> Survey:
    async with ctx.tools[target].backend.session() as session:
        return await session.survey(only)


async def prepare(ctx: Context, target: str, order: Order) -> Plan | None:
    async with ctx.tools[target].backend_for(order).session() as session:
        return await session.preview(order)


async def inventory(ctx: Context, target: str) -> Inventory:
    async with ctx.tools[target].backend.session() as session:
        return await session.inventory()


async def check(ctx: Context, target: str) -> Sequence[Reading]:
    return await checks.read(ctx, ctx.estate.targets[target])


async def diagnose(
    ctx: Context, target: str, inquiry: Inquiry, public_key: str
) -> tuple[Diagnosis, str | None]:
    """Return the diagnosis and, apart from it, its log, sealed: answers go through the database."""
    found = await diagnosis.diagnose(ctx, target, inquiry)
    log = sealing.seal(stored(LogTail).dump_json(found.log), public_key) if found.log else None
    return replace(found, log=None), log


async def amend(
    ctx: Context, target: str, patch_kind: Order, addresses: Sequence[str]
) -> tuple[Patch, Sent | None]:
    return await ctx.tools[target].editor.amend(patch_kind, addresses)


async def is_open(ctx: Context, target: str, ticket: str) -> bool:
    return await ctx.tools[target].editor.is_open(ticket)


async def identify(ctx: Context, account: str) -> Actor:
    return await ctx.chats[platform_of(account)].identify(account)


_QUESTIONS: dict[str, Callable[..., Awaitable[Any]]] = {
    function.__name__: function
    for function in (plan, prepare, inventory, check, diagnose, amend, is_open, identify)
}


@cache
def types(name: str) -> list[TypeAdapter[Any]]:
    """Return the adapters for a call's arguments (without the context), then for its answer."""
    return [TypeAdapter(each) for each in [*get_type_hints(_QUESTIONS[name]).values()][1:]]


def _as_json(kind: TypeAdapter[Any], value: object) -> Any:
    """Convert a value to JSON with its stored keys, which only its type's adapter knows."""
    return kind.dump_python(value, mode="json", warnings=False)


def body_of(name: str, args: Sequence[object]) -> list[Any]:
    """Return the JSON of a question."""
    return [name, *map(_as_json, types(name), args)]


async def compute_answer(ctx: Context, question: Question) -> Any:
    """Run the call, and return the JSON of its answer."""
    name, *given = question.body
    if name != identify.__name__:
        target = ctx.estate.targets.get(given[0])
        if target is None or presence.working(target.environment) != question.duty:
            advice = "Give every server the same configuration, and reload them."
            raise Refusal(
                Code.NO_WORKER, f"The worker's configuration has no such target. {advice}"
            )
    args = (kind.validate_python(value) for kind, value in zip(types(name), given, strict=False))
    return _as_json(types(name)[-1], await _QUESTIONS[name](ctx, *args))
