"""Runs the demo: build the site, break it, scan it, and hand over to the user."""

from contextlib import AsyncExitStack
from pathlib import Path

from rich.console import Console

from driftgate_adapters.backends.ansible.program import locate
from driftgate_adapters.chat.terminal.chat import TerminalChat
from driftgate_adapters.process import runner
from driftgate_bot.chat import conversation, converse
from driftgate_bot.config.load import load
from driftgate_bot.demo.build import build, confine
from driftgate_bot.demo.site import Site
from driftgate_bot.output import Output
from driftgate_core.errors import BackendError, Code, Refusal
from driftgate_core.messages.message import Message, code, say, text
from driftgate_core.workflows.drift.scan import scan


async def demo(keep: Path | None) -> None:
    screen = TerminalChat(Console())
    async with AsyncExitStack() as stack:
        try:
            locate()
            folder = (
                _empty_folder(keep) if keep else await stack.enter_async_context(runner.scratch())
            )
            screen.show(say("A shop of three web servers, in ", code(str(folder))))
            await _run_demo(folder)
        except BackendError as error:
            raise Refusal(Code.BACKEND, str(error)) from None
    if keep:
        last_message = ("The shop is kept. In its folder, ", code("driftgate chat"), " continues.")
    else:
        last_message = (
            "The shop is gone. In a repository, start with ",
            code("driftgate init"),
            ".",
        )
    screen.console.print()
    screen.show(say(*last_message))


async def _run_demo(folder: Path) -> None:
    confine(folder)
    output = Output(as_json=False)
    async with AsyncExitStack() as stack:
        with output.working():
            output.progress("Building it with Ansible…")
            config = load(await build(folder))
            terminal = await stack.enter_async_context(conversation(config, chat=False))
            site = Site(folder)
            if site.has_database:
                await scan(terminal.ctx, config.estate.targets["database"])
        await site.edit_by_hand(terminal, "")
        if not terminal.chat.cards:
            raise BackendError("The demo can't go on, because its first scan proposed nothing.")
        begin = text("Type ", code("approve 1"), " to put the file back. Or:")
        terminal.chat.show(Message(blocks=(begin, site.hints())))
        await converse(terminal, config, site.commands())


def _empty_folder(given: Path) -> Path:
    folder = given.expanduser().resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise Refusal(Code.USAGE, f"{folder} isn't empty. Give the demo a new folder.")
    except OSError as error:
        problem = f"Can't use {folder}: {error.strerror}. Give the demo a new folder."
        raise Refusal(Code.USAGE, problem) from None
    return folder
