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
from driftgate_core.commands.dispatch import dispatch
from driftgate_core.messages.message import Attachment, code, text, verbatim
from driftgate_core.messages.reply import Reply
from driftgate_core.model.actor import Actor, Origin
from driftgate_core.model.request import Request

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

    async with open_app(config, chat=acts, lazy=not acts) as app:
        ctx = app.ctx
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if acts else ():
            asyncio.get_running_loop().add_signal_handler(number, ctx.halt.set)
        size = None if output.as_json else _PAGE
        request = Request(local_actor(), Origin(), tuple(words), page_size=size, on_wait=on_wait)
        reply = await dispatch(ctx, request)

        if reply.file and not output.as_json:
            reply = _with_file_saved(reply, reply.file, config.state_dir / "patches")

        if not (reply.started or reply.unattended):
            return reply
        from driftgate_bot.local_runs import followed

        return await followed(ctx, reply, output)
