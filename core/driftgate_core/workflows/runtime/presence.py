"""Which servers are up, and the roles of each."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime, timedelta

from driftgate_core.model.estate import Estate, ServerSettings
from driftgate_core.ports.store import Reader
from driftgate_core.steps import in_steps
from driftgate_core.workflows.runtime.context import Context

HEARTBEAT = timedelta(seconds=5)


def working(environment: str) -> str:
    """Return the role of a server that runs an environment's tools."""
    return f"work:{environment}"


def chatting(platform: str) -> str:
    """Return the role of a server that has a chat platform's token."""
    return f"chat:{platform}"


def watching(estate: Estate) -> str:
    """Return the role that identifies a server's configuration."""
    return f"watch:{estate.fingerprint}"


async def mark(ctx: Context, server: str, roles: Collection[str], *, up: bool = True) -> None:
    async with ctx.store.write() as tx:
        now = ctx.clock.now()
        stamp, until = ctx.stamp(), (now + 3 * HEARTBEAT if up else now)
        if not await tx.servers.renew(server, stamp, roles, until):
            targets = {
                name: ctx.stamp(target).digest
                async for name, target in in_steps(ctx.estate.targets.items())
            }
            await tx.servers.add(server, ServerSettings(stamp, roles, targets), now, until)


async def count_roles(ctx: Context, reader: Reader) -> Counter[str]:
    """Count the servers that have each role."""
    servers = await reader.servers.roles(ctx.clock.now())
    return Counter(role for roles in servers.values() for role in roles)


async def scanning_since(ctx: Context, reader: Reader) -> dict[str, datetime]:
    """Return since when each environment has had a worker with this configuration, if it has."""
    since = await reader.servers.roles_since(ctx.clock.now(), ctx.stamp().digest)
    return {
        name: since[working(name)] for name in ctx.estate.environments if working(name) in since
    }
