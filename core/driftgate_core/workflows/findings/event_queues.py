"""Whether each queue of events can be read, for `status` and autonomy."""

from collections.abc import Collection

from driftgate_core.model.target import TargetStatus
from driftgate_core.ports.store import Reader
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


async def failing(reader: Reader) -> list[str]:
    """Return the names of the queues that can't be read."""
    prefix = queue_status("")
    return sorted(
        name.removeprefix(prefix)
        for name, status in (await reader.statuses.all()).items()
        if name.startswith(prefix) and status.error
    )


async def forget_others(ctx: Context, queues: Collection[str]) -> None:
    """Clear the errors of queues that are no longer configured."""
    async with ctx.store.read() as reader:
        with_errors = await failing(reader)
    for queue in with_errors:
        if queue not in queues:
            await record(ctx, queue, None)
