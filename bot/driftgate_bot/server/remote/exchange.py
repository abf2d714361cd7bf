"""Sends questions to other servers, waits for the answers, and answers their questions."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

from driftgate_adapters.background import attempt
from driftgate_adapters.store.database import SqlStore
from driftgate_adapters.store.rpc import Question
from driftgate_bot.server.remote import rpc
from driftgate_core.errors import BackendError, Code, Postponed, Refusal
from driftgate_core.model.actor import Actor, platform_of
from driftgate_core.waiting import set_within
from driftgate_core.workflows.runtime import presence
from driftgate_core.workflows.runtime.cancel_scope import CancelScope, Stopped
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.failures import explain

P = ParamSpec("P")
T = TypeVar("T")
_POLL_SECONDS, _VOUCH_SECONDS = 1, 20


class _NoWorker(Refusal):
    def __init__(self, environment: str) -> None:
        super().__init__(
            Code.NO_WORKER, f"No worker for {environment} is running. Start one, and try again."
        )


class Exchange:
    """One server's client and handler for remote calls."""

    def __init__(self, store: SqlStore) -> None:
        self._store = store
        self.server = uuid.uuid4().hex

    async def ask(
        self,
        role: str,
        question: Callable[Concatenate[Context, P], Awaitable[T]],
        *args: P.args,
        **_: P.kwargs,
    ) -> T:
        store, name = self._store, question.__name__
        async with store.write() as tx:
            number = await tx.questions.ask(self.server, role, rpc.body_of(name, args))
        try:
            answer = await self._wait(number, role)
        finally:
            with suppress(Refusal):
                async with store.write() as tx:
                    others = await tx.servers.roles(store.clock.now())
                    await tx.questions.remove(number, [self.server, *others])
        if "code" in answer:
            raise Refusal(Code(answer["code"]), answer["error"])
        if answer.get("postponed"):
            raise Postponed(answer["error"])
        if "error" in answer:
            raise BackendError(answer["error"])
        value: T = rpc.types(name)[-1].validate_python(answer["value"])
        return value

    async def _poll(self, number: int) -> tuple[Question | None, dict[str, list[str]]]:
        async with self._store.read() as tx:
            return await tx.questions.get(number), await tx.servers.roles(self._store.clock.now())

    async def _wait(self, number: int, role: str) -> Any:
        woken, environment = asyncio.Event(), role.partition(":")[2]
        self._store.on_work.append(woken.set)
        try:
            while True:
                woken.clear()
                asked, servers = await self._poll(number)
                if asked and asked.answer:
                    return asked.answer
                if asked is None or (asked.taker and asked.taker not in servers):
                    raise Refusal(
                        Code.NO_WORKER, f"The worker for {environment} went silent. Try again."
                    )
                if not asked.taker and not any(role in each for each in servers.values()):
                    raise _NoWorker(environment)
                await set_within(woken, _POLL_SECONDS)
        finally:
            self._store.on_work.remove(woken.set)

    async def waiting(self, roles: Sequence[str]) -> list[int]:
        async with self._store.read() as tx:
            return await tx.questions.open(roles, self.server)

    async def answer(self, ctx: Context, number: int) -> None:
        async with self._store.claim() as tx:
            taken = await tx.questions.take(number, self.server)
        if taken is None:
            return
        scope = CancelScope(ctx.halt)
        watching = asyncio.create_task(self._stop_if_asker_left(number, scope))
        try:
            answer = {"value": await scope.guard(rpc.compute_answer(ctx, taken))}
        except Stopped as why:
            answer = {"error": f"The worker stopped, as {why}. Try again.", "code": Code.NO_WORKER}
        except Refusal as refusal:
            answer = {"error": str(refusal), "code": refusal.code}
        except Postponed as busy:
            answer = {"error": str(busy), "postponed": True}
        except Exception as error:
            answer = {"error": explain(error)}
        finally:
            watching.cancel()
        # The asker waits for as long as this server is up, so keep trying to send the answer.
        while not await attempt("an answer", partial(self._send, number, answer)):
            if ctx.halt.is_set():
                return
            await asyncio.sleep(_POLL_SECONDS)

    async def _send(self, number: int, answer: Any) -> None:
        async with self._store.write() as tx:
            await tx.questions.answer(number, answer)

    async def _stop_if_asker_left(self, number: int, scope: CancelScope) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            with suppress(Refusal):
                asked, servers = await self._poll(number)
                if asked is None or asked.asker not in servers:
                    scope.stop("nobody was waiting for the answer")

    async def identify_remotely(self, account: str) -> Actor | None:
        try:
            async with asyncio.timeout(_VOUCH_SECONDS):
                return await self.ask(
                    presence.chatting(platform_of(account)), rpc.identify, account
                )
        except _NoWorker:
            return None
        except (BackendError, Refusal, TimeoutError):
            return Actor(account, outsider=True, unconfirmed=True)
