"""Which servers are there, and what each of them does."""

from collections import Counter
from collections.abc import Collection
from datetime import timedelta

from driftgate_core.model.estate import Estate, ServerSettings
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.runtime.context import Context

BEAT = timedelta(seconds=5)


def working(environment: str) -> str:
    """The duty of running an environment's tools."""
    return f"work:{environment}"


def chatting(platform: str) -> str:
    """The duty of a server that has a platform's token."""
    return f"chat:{platform}"


def watching(estate: Estate) -> str:
    """The duty that tells which configuration a server has."""
    return f"watch:{estate.fingerprint}"


async def mark(ctx: Context, server: str, duties: Collection[str], *, up: bool = True) -> None:
    async with ctx.store.write() as tx:
        now = ctx.clock.now()
        stamp, until = ctx.stamp(), now + 3 * BEAT * up
        if not await tx.servers.renew(server, stamp, duties, until):
            targets = {name: ctx.stamp(it).digest for name, it in ctx.estate.targets.items()}
            await tx.servers.add(server, ServerSettings(stamp, duties, targets), now, until)


async def duties(ctx: Context, reader: Reader) -> Counter[str]:
    """How many servers do each."""
    servers = await reader.servers.duties(ctx.clock.now())
    return Counter(duty for each in servers.values() for duty in each)
