"""The runs that a freeze doesn't stop."""

from driftgate_core.model.proposal import Proposal, State
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.runtime.context import Context


async def still_running(ctx: Context, reader: Reader, environment: str) -> list[Proposal]:
    """Return an environment's runs, with those that began before their target moved into it."""
    targets = set(ctx.estate.targets_in(environment))
    running = await reader.proposals.in_state(State.RUNNING)
    return [run for run in running if run.environment == environment or run.target in targets]
