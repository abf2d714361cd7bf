"""Looking at some addresses, as an event would ask for."""

from driftgate_core.workflows.drift.look import look
from driftgate_core.workflows.runtime.lease import leased


async def look_at(world, *addresses, target="network"):
    async with leased(world.ctx, target) as lease:
        scanned = await look(lease, world.ctx.estate.targets[target], addresses)
    await world.triage()
    return scanned


async def status_of(world):
    async with world.ctx.store.read() as reader:
        return await reader.statuses.get("network")
