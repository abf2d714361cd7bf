"""Asking another server, through the database, what this one has no credentials to find out.

A worker answers with a look, a preview or a patch, and a chat server with who an account is.
No question applies anything: a run is claimed and made by the worker alone.
"""

import asyncio
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Concatenate, ParamSpec, TypeVar, get_type_hints

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from driftgate_adapters.background import attempt
from driftgate_adapters.store.database import SqlStore
from driftgate_adapters.store.questions import Question
from driftgate_bot.duties import Duties
from driftgate_core.errors import BackendError, Code, Refusal
from driftgate_core.model.actor import Actor, platform_of
from driftgate_core.model.catalog import Order
from driftgate_core.model.inventory import Inventory
from driftgate_core.model.patch import Patch, Sent
from driftgate_core.model.plan import Plan, Survey
from driftgate_core.model.symptom import Reading
from driftgate_core.model.target import Target
from driftgate_core.ports import Journal, Session
from driftgate_core.waiting import set_within
from driftgate_core.workflows import checks, presence
from driftgate_core.workflows.context import Context
from driftgate_core.workflows.lease import Lease, Stopped
from driftgate_core.workflows.scan import explain

P = ParamSpec("P")
T = TypeVar("T")
_LOOK_EVERY, _VOUCH_SECONDS = 1, 20


async def _plan(ctx: Context, target: str, only: Sequence[str]) -> Survey:
    async with ctx.backends[target].session() as session:
        return await session.plan(only)


async def _prepare(ctx: Context, target: str, order: Order) -> Plan | None:
    async with ctx.backend_for(ctx.estate.targets[target], order).session() as session:
        return await session.prepare(order)


async def _inventory(ctx: Context, target: str) -> Inventory:
    async with ctx.backends[target].session() as session:
        return await session.inventory()


async def _check(ctx: Context, target: str) -> Sequence[Reading]:
    return await checks.read(ctx, ctx.estate.targets[target])


async def _amend(
    ctx: Context, target: str, wish: Order, addresses: Sequence[str]
) -> tuple[Patch, Sent | None]:
    return await ctx.editors[target].amend(wish, addresses)


async def _is_open(ctx: Context, target: str, ticket: str) -> bool:
    return await ctx.editors[target].is_open(ticket)


async def _identify(ctx: Context, account: str) -> Actor:
    return await ctx.chats[platform_of(account)].identify(account)


_QUESTIONS: dict[str, Callable[..., Awaitable[Any]]] = {
    each.__name__: each
    for each in (_plan, _prepare, _inventory, _check, _amend, _is_open, _identify)
}


@cache
def _types(name: str) -> list[TypeAdapter[Any]]:
    """Of its arguments after the context, and last of its answer."""
    return [TypeAdapter(each) for each in [*get_type_hints(_QUESTIONS[name]).values()][1:]]


class _Nobody(Refusal):
    def __init__(self, of: str) -> None:
        super().__init__(
            Code.NO_WORKER, f"No worker for {of} is running. Start one, and try again."
        )


class Exchange:
    """One server's end."""

    def __init__(self, store: SqlStore) -> None:
        self._store = store
        self.server = uuid.uuid4().hex

    async def ask(
        self,
        duty: str,
        question: Callable[Concatenate[Context, P], Awaitable[T]],
        *args: P.args,
        **_: P.kwargs,
    ) -> T:
        store, name = self._store, question.__name__
        async with store.write() as tx:
            number = await tx.ask(self.server, duty, [name, *to_jsonable_python(args)])
        try:
            answer = await self._wait(number, duty)
        finally:
            with suppress(Refusal):
                async with store.write() as tx:
                    others = await tx.servers(store.clock.now())
                    await tx.drop_question(number, [self.server, *others])
        if "code" in answer:
            raise Refusal(Code(answer["code"]), answer["error"])
        if "error" in answer:
            raise BackendError(answer["error"])
        value: T = _types(name)[-1].validate_python(answer["value"])
        return value

    async def _look(self, number: int) -> tuple[Question | None, dict[str, list[str]]]:
        async with self._store.read() as tx:
            return await tx.question(number), await tx.servers(self._store.clock.now())

    async def _wait(self, number: int, duty: str) -> Any:
        woken, of = asyncio.Event(), duty.partition(":")[2]
        self._store.on_work.append(woken.set)
        try:
            while True:
                woken.clear()
                asked, servers = await self._look(number)
                if asked and asked.answer:
                    return asked.answer
                if asked is None or (asked.taker and asked.taker not in servers):
                    raise Refusal(Code.NO_WORKER, f"The worker for {of} went silent. Try again.")
                if not asked.taker and not any(duty in each for each in servers.values()):
                    raise _Nobody(of)
                await set_within(woken, _LOOK_EVERY)
        finally:
            self._store.on_work.remove(woken.set)

    async def waiting(self, duties: Sequence[str]) -> list[int]:
        async with self._store.read() as tx:
            return await tx.open_questions(duties, self.server)

    async def answer(self, ctx: Context, number: int) -> None:
        async with self._store.claim() as tx:
            taken = await tx.take_question(number, self.server)
        if taken is None:
            return
        guard = Lease(ctx, taken.duty)
        watching = asyncio.create_task(self._stop_when_unwanted(number, guard))
        try:
            answer = {"value": to_jsonable_python(await guard.guard(_work_out(ctx, taken)))}
        except Stopped as why:
            answer = {"error": f"The worker stopped, as {why}. Try again.", "code": Code.NO_WORKER}
        except Refusal as refusal:
            answer = {"error": str(refusal), "code": refusal.code}
        except Exception as error:
            answer = {"error": explain(error)}
        finally:
            watching.cancel()
        # Its asker waits for as long as this server is up, so this mustn't be given up on.
        while not await attempt("an answer", partial(self._send, number, answer)):
            if ctx.halt.is_set():
                return
            await asyncio.sleep(_LOOK_EVERY)

    async def _send(self, number: int, answer: Any) -> None:
        async with self._store.write() as tx:
            await tx.answer(number, answer)

    async def _stop_when_unwanted(self, number: int, guard: Lease) -> None:
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            with suppress(Refusal):
                asked, servers = await self._look(number)
                if asked is None or asked.asker not in servers:
                    guard.stop("nobody seemed to be waiting")

    async def vouch(self, account: str) -> Actor | None:
        try:
            async with asyncio.timeout(_VOUCH_SECONDS):
                return await self.ask(presence.chatting(platform_of(account)), _identify, account)
        except _Nobody:
            return None
        except (BackendError, Refusal, TimeoutError):
            return Actor(account, outsider=True, unconfirmed=True)


async def _work_out(ctx: Context, question: Question) -> Any:
    name, *given = question.body
    if name != _identify.__name__:
        target = ctx.estate.targets.get(given[0])
        if target is None or presence.working(target.environment) != question.duty:
            mend = "Give every server the same one, and reload them."
            raise Refusal(Code.NO_WORKER, f"The worker's configuration has no such target. {mend}")
    args = (kind.validate_python(it) for kind, it in zip(_types(name), given, strict=False))
    return await _QUESTIONS[name](ctx, *args)


@dataclass(frozen=True)
class Elsewhere(Session):
    """The backend, editor and checks of a target that other servers work on."""

    exchange: Exchange
    target: Target

    async def _ask(
        self,
        question: Callable[Concatenate[Context, str, P], Awaitable[T]],
        *args: P.args,
        **named: P.kwargs,
    ) -> T:
        duty = presence.working(self.target.environment)
        return await self.exchange.ask(duty, question, self.target.name, *args, **named)

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        yield self

    async def plan(self, only: Sequence[str] = ()) -> Survey:
        return await self._ask(_plan, only)

    async def prepare(self, order: Order) -> Plan | None:
        return await self._ask(_prepare, order)

    async def inventory(self) -> Inventory:
        return await self._ask(_inventory)

    async def apply(self, journal: Journal) -> None:
        raise BackendError(f"Only a worker for {self.target.environment} can apply this.")

    async def amend(self, wish: Order, addresses: Sequence[str]) -> tuple[Patch, Sent | None]:
        return await self._ask(_amend, wish, addresses)

    async def is_open(self, ticket: str) -> bool:
        return await self._ask(_is_open, ticket)

    async def check(self) -> Sequence[Reading]:
        return await self._ask(_check)


def shared_out(ctx: Context, duties: Duties, exchange: Exchange) -> Context:
    """With no way left to run a tool for an environment that isn't this server's."""
    others = {
        name: Elsewhere(exchange, target)
        for name, target in ctx.estate.targets.items()
        if not duties.works_on(target.environment)
    }
    return replace(
        ctx,
        backends={**ctx.backends, **others},
        runbooks={**ctx.runbooks, **others},
        editors={**ctx.editors, **others},
        extras={key: others.get(key[0], each) for key, each in ctx.extras.items()},
        probes={
            name: others[name].check if name in others else it for name, it in ctx.probes.items()
        },
        vouch=exchange.vouch,
    )
