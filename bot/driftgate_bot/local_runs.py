"""Follows the runs that a command from the command line has started, or runs them itself."""

from collections.abc import Sequence
from dataclasses import replace

from driftgate_bot.output import Output
from driftgate_core.commands import views
from driftgate_core.messages import card, dependents, thread
from driftgate_core.messages.reply import Reply
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.workflows.run.dependents import FollowUp, scan_readers
from driftgate_core.workflows.run.follow import wait_or_run
from driftgate_core.workflows.runtime.context import Context


async def followed(ctx: Context, reply: Reply, output: Output) -> Reply:
    """Return the reply once its runs have ended, with their results."""

    def on_progress(proposal: Proposal) -> None:
        output.progress(thread.doing(proposal))

    unattended = [await wait_or_run(ctx, number, on_progress) for number in reply.unattended]
    for ended in unattended:
        blocks = (*reply.message.blocks, *thread.result(ended, ctx.estate).blocks)
        failed = reply.failed or ended.state not in (State.VERIFIED, State.NOOP)
        reply = replace(reply, message=replace(reply.message, blocks=blocks), failed=failed)
    runs = [await wait_or_run(ctx, number, on_progress) for number in reply.started]
    reply = _with_runs(ctx, reply, runs) if runs else reply
    ran = [*unattended, *runs]
    return _with_follow_up(ctx, reply, ran, await scan_readers(ctx, ran, on_progress))


def _with_follow_up(
    ctx: Context, reply: Reply, runs: Sequence[Proposal], follow_up: FollowUp
) -> Reply:
    """Return the reply with the scans that followed its runs, for the targets that cards name."""
    named = {name for run in (*runs, *follow_up.runs) for name in run.dependent_targets}
    blocks = [
        dependents.scanned(scan.target.name, scan.result)
        for scan in follow_up.scans
        if scan.target.name in named
    ]
    for run in (each for each in follow_up.runs if each.target in named):
        blocks += thread.result(run, ctx.estate).blocks
    return replace(reply, message=replace(reply.message, blocks=(*reply.message.blocks, *blocks)))


def _with_runs(ctx: Context, reply: Reply, runs: Sequence[Proposal]) -> Reply:
    """Return the reply with what became of the runs that it started."""
    good = [State.VERIFIED, State.NOOP, *([] if ctx.halt.is_set() else [State.APPROVED])]
    reply = replace(reply, failed=reply.failed or any(run.state not in good for run in runs))
    if "results" not in reply.data:
        (run,) = runs
        message = (thread.result if run.state.final else card.card)(run, ctx.estate)
        return replace(reply, message=message, data={"proposal": views.proposal(run)})
    latest = {run.id: {"proposal": views.proposal(run)} for run in runs}
    results = [result | latest.get(result["id"], {}) for result in reply.data["results"]]
    blocks = [block for run in runs for block in thread.result(run, ctx.estate).blocks]
    message = replace(reply.message, blocks=(*reply.message.blocks, *blocks))
    return replace(reply, message=message, data={**reply.data, "results": results})
