"""Scanning the readers of a run's outputs from this process, when no server is there to do it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from driftgate_core.model.actor import SYSTEM
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.workflows.drift.scan import Scanned, scan_all
from driftgate_core.workflows.run.follow import wait_or_run
from driftgate_core.workflows.runtime import dependencies
from driftgate_core.workflows.runtime.context import Context


@dataclass
class FollowUp:
    scans: list[Scanned] = field(default_factory=list)
    # The fixes that those scans made, and that autonomy approved.
    runs: list[Proposal] = field(default_factory=list)


async def _unscanned_readers(ctx: Context, runs: Sequence[Proposal]) -> list[str]:
    async with ctx.store.read() as reader:
        if ctx.halt.is_set() or await reader.servers.roles(ctx.clock.now()):
            return []
        names = {
            name
            for run in runs
            for name in await dependencies.to_scan_after(reader, ctx.estate, run)
        }
        return [name for name in sorted(names) if (await reader.statuses.get(name)).wanted]


async def scan_readers(
    ctx: Context, runs: Sequence[Proposal], on_progress: Callable[[Proposal], None]
) -> FollowUp:
    """Scan the readers, run what that approves unattended, and go on with the readers of those."""
    done = FollowUp()
    while names := await _unscanned_readers(ctx, runs):
        done.scans += await scan_all(ctx, [ctx.estate.targets[name] for name in names], SYSTEM)
        async with ctx.store.read() as reader:
            approved = await reader.proposals.in_state(State.APPROVED, targets=names)
        runs = [
            await wait_or_run(ctx, each.id, on_progress) for each in approved if each.unattended
        ]
        done.runs += runs
    return done
