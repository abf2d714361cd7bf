"""Whether each queue of events can be read, for `status` to show."""

from collections.abc import Collection

from driftgate_core.model.target import TargetStatus
from driftgate_core.workflows.runtime import shared_secrets
from driftgate_core.workflows.runtime.context import Context


def queue_status(queue: str) -> str:
    """Return the name that a queue's status is stored under. No target can have that name."""
    return f"events from {queue}"


async def record(ctx: Context, queue: str, error: str | None) -> None:
    name = queue_status(queue)
    if error:
        error = (await shared_secrets.redactor_for(ctx)).text(error)
    async with ctx.store.read() as reader:
        if (await reader.statuses.get(name)).error == error:
            return
    async with ctx.store.write() as tx:
        await tx.statuses.save(TargetStatus(name, error=error))


async def forget_others(ctx: Context, queues: Collection[str]) -> None:
    """Clear the errors of queues that are no longer configured."""
    async with ctx.store.read() as reader:
        statuses = await reader.statuses.all()
    for name, status in statuses.items():
        queue = name.removeprefix(queue_status(""))
        if status.error and queue != name and queue not in queues:
            await record(ctx, queue, None)
