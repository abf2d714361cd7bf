"""Planning an order without running it, which needs no lease."""

from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Plan
from driftgate_core.workflows.runtime.cancel_scope import CancelScope
from driftgate_core.workflows.runtime.context import Context


async def preview(ctx: Context, target: str, order: Order) -> Plan | None:
    """Return None if it would change nothing. Raise `Stopped` if the process is told to stop."""
    scope = CancelScope(ctx.halt)
    async with scope.enter(ctx.tools[target].backend_for(order).session()) as session:
        return await scope.guard(session.preview(order))
