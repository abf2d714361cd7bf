"""A queue that can't be read shows in `status`."""

from driftgate_core.workflows.findings import event_queues
from tests.support.world import OLGA


async def test_status_shows_a_failing_queue_until_it_works_or_is_removed(world):
    async def shown():
        status = repr((await world.ok(OLGA, "status")).message)
        return [name for name in "abc" if f"read events from {name}: Denied." in status]

    for name in "abc":
        await event_queues.record(world.ctx, name, "Denied.")
    assert await shown() == ["a", "b", "c"]
    await event_queues.record(world.ctx, "a", None)
    await event_queues.forget_others(world.ctx, ["a", "b"])
    assert await shown() == ["b"]
