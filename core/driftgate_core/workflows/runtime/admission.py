"""Limiting how often an account may ask. It is counted in the store, for all processes."""

import secrets
from datetime import timedelta

from driftgate_core.errors import Code, Refusal
from driftgate_core.model.actor import Actor
from driftgate_core.model.audit import Event
from driftgate_core.text import count
from driftgate_core.workflows.runtime.context import Context


async def admit(ctx: Context, actor: Actor) -> None:
    if actor.is_agent:
        most = ctx.estate.agent(actor.account).calls_per_minute
        words = f"{actor.account} may make {count(most, 'call')} a minute. Wait a minute."
    else:
        most = ctx.commands_per_minute
        words = f"Nothing was done: you may give {count(most, 'command')} a minute. Wait a minute."
    async with ctx.store.write() as tx:
        calls, now = f"call:{actor.account}:", ctx.clock.now()
        if await tx.requests.count(calls, now - timedelta(minutes=1)) < most:
            await tx.requests.add_if_new(calls + secrets.token_hex(8), now)
            return
        # A loop mustn't fill the audit log.
        if await tx.requests.add_if_new(f"limited:{actor.account}:{now:%F %R}", now):
            detail = {"code": Code.RATE_LIMITED, "note": words}
            await tx.audit.add(Event(now, actor.account, "refused", None, None, detail))
    raise Refusal(Code.RATE_LIMITED, words)
