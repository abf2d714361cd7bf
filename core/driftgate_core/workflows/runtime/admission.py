"""Rate limits for commands. They are counted in the store, so they cover all processes."""

import secrets
from datetime import timedelta

from driftgate_core.errors import Code, Refusal
from driftgate_core.model.actor import Actor
from driftgate_core.model.audit import Event
from driftgate_core.text import count
from driftgate_core.workflows.runtime.context import Context


async def admit(ctx: Context, actor: Actor) -> None:
    if actor.is_agent:
        limit = ctx.estate.agent(actor.account).calls_per_minute
        message = f"{actor.account} may make {count(limit, 'call')} a minute. Wait a minute."
    else:
        limit = ctx.commands_per_minute
        message = (
            f"Nothing was done: you may give {count(limit, 'command')} a minute. Wait a minute."
        )
    async with ctx.store.write() as tx:
        calls, now = f"call:{actor.account}:", ctx.clock.now()
        if await tx.requests.count(calls, now - timedelta(minutes=1)) < limit:
            await tx.requests.add_if_new(calls + secrets.token_hex(8), now)
            return
        # A loop mustn't fill the audit log.
        if await tx.requests.add_if_new(f"limited:{actor.account}:{now:%F %R}", now):
            detail = {"code": Code.RATE_LIMITED, "note": message}
            await tx.audit.add(Event(now, actor.account, "refused", None, None, detail))
    raise Refusal(Code.RATE_LIMITED, message)
