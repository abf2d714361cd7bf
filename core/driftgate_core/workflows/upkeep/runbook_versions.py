"""Checking a runbook's autonomy record against the runbook as it is written now."""

from dataclasses import replace

from driftgate_core.errors import BackendError, Code, Refusal
from driftgate_core.model.autonomy import Record
from driftgate_core.workflows.runtime.cancel_scope import Stopped
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import load
from driftgate_core.workflows.runtime.preview import preview


async def current(ctx: Context, record: Record) -> Record:
    """Return the record for the runbook's current version.

    Its scripts may be in a repository or on a worker, so the version comes from a new preview of
    its last run.
    """
    target = ctx.estate.targets[record.target]
    if not (record.verified and target.is_runbook(record.routine)):
        return record
    async with ctx.store.read() as reader:
        last = (await load(reader, record.latest)).plan
    assert last.order, "a runbook's run has an order"
    try:
        plan = await preview(ctx, target.name, replace(last.order, saved=""))
    except (BackendError, Refusal, Stopped) as error:
        # Values that it no longer takes show a rewrite. Any other failure shows nothing.
        if isinstance(error, Refusal) and error.code is Code.BAD_PARAMETER:
            return replace(record, verified=0, rewritten=True)
        plan = None
    return record.of_version((plan or last).version)
