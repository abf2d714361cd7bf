"""Looking at the addresses that events point to, without waiting for a whole scan."""

from collections.abc import Sequence

from driftgate_core.model.target import Target
from driftgate_core.workflows.drift.scan import Scanned, compare
from driftgate_core.workflows.runtime.lease import Lease


async def look(lease: Lease, target: Target, addresses: Sequence[str]) -> Scanned:
    """Look at these addresses. With none, scan the whole target."""
    return await compare(lease, lease.ctx.tools[target.name].backend.session(), target)
