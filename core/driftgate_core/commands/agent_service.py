"""The core's side of the `AgentCommands` port, which the MCP server uses."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from driftgate_core.commands import views
from driftgate_core.commands.dispatch import dispatch
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages.reply import Reply, refused
from driftgate_core.model.request import Request
from driftgate_core.workflows.run import dependents, follow
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.failures import explain


class AgentService:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._tasks: set[asyncio.Task[Any]] = set()

    def _track(self, task: asyncio.Task[Any]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _dispatch(self, request: Request) -> Reply:
        reply = await dispatch(self._ctx, request)
        for number in (*reply.started, *reply.unattended):
            self._track(asyncio.create_task(self._see_through(number)))
        return reply

    async def _see_through(self, number: int) -> None:
        run = await follow.wait_or_run(self._ctx, number, lambda _: None)
        await dependents.scan_readers(self._ctx, [run], lambda _: None)

    async def carry_out(self, request: Request) -> Reply:
        # A client that gives up mustn't leave a command half done.
        self._track(task := asyncio.create_task(self._dispatch(request)))
        return await asyncio.shield(task)

    async def wait_for(self, proposal: int, seconds: float) -> Mapping[str, Any]:
        latest = await follow.wait_for(self._ctx, proposal, seconds)
        return {"proposal": views.proposal(latest), "ended": latest.state.final}

    def failure(self, error: Exception) -> Reply:
        if isinstance(error, Refusal):
            return refused(error)
        return refused(Refusal(Code.INTERNAL, explain(error)))

    async def close(self) -> None:
        """Interrupt the runs that were started here, and wait for them to end."""
        self._ctx.halt.set()
        while self._tasks:
            with suppress(Exception):
                await self._tasks.pop()
