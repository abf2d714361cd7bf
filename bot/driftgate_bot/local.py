"""Runs commands from this machine's command line, as the operating system's account."""

import asyncio
import os
import pwd
import signal
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from driftgate_bot.config.load import Config
from driftgate_bot.output import Output
from driftgate_bot.wiring import open_app
from driftgate_core.commands import views
from driftgate_core.commands.dispatch import dispatch
from driftgate_core.messages import card, dependents, thread
from driftgate_core.messages.message import Attachment, code, text, verbatim
from driftgate_core.messages.reply import Reply
from driftgate_core.model.actor import Actor, Origin
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.request import Request
from driftgate_core.workflows.run.dependents import FollowUp, scan_readers
from driftgate_core.workflows.run.follow import wait_or_run
from driftgate_core.workflows.runtime.context import Context

_PAGE = 50


def local_actor() -> Actor:
    """Return the local account. It is found by uid, because anyone can set $USER."""
    try:
        return Actor(f"cli:{pwd.getpwuid(os.getuid()).pw_name}")
    except KeyError:
        return Actor(f"cli:{os.getuid()}")


def _with_file_saved(reply: Reply, file: Attachment, folder: Path) -> Reply:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    (folder / file.name).write_bytes(file.text.encode())
    more = (
        verbatim(file.text.replace("\r\n", "\n")),
        text("Saved as ", code(str(folder / file.name))),
    )
    return replace(reply, message=replace(reply.message, blocks=(*reply.message.blocks, *more)))


async def command(config: Config, words: Sequence[str], output: Output, *, acts: bool) -> Reply:
    async def on_wait(words: str) -> None:
        output.progress(words)

    async with open_app(config, chat=acts) as app:
        ctx = app.ctx
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if acts else ():
            asyncio.get_running_loop().add_signal_handler(number, ctx.halt.set)
        size = None if output.as_json else _PAGE
        request = Request(local_actor(), Origin(), tuple(words), page_size=size, on_wait=on_wait)
        reply = await dispatch(ctx, request)

        if reply.file and not output.as_json:
            reply = _with_file_saved(reply, reply.file, config.state_dir / "patches")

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
