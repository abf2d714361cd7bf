"""Whether a server is there to take runs and send messages."""

from datetime import timedelta

from driftgate_core.workflows.context import Context

BEAT = timedelta(seconds=5)


async def mark(ctx: Context, *, up: bool) -> None:
    async with ctx.store.write() as tx:
        await tx.mark_server(ctx.clock.now() if up else None)


async def server_is_up(ctx: Context) -> bool:
    async with ctx.store.read() as reader:
        seen = await reader.server_seen()
    return seen is not None and ctx.clock.now() - seen < 3 * BEAT
