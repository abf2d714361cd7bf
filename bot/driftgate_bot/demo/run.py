"""The demo's story, and the words that let the user cause more trouble."""

import itertools
import re
from contextlib import AsyncExitStack
from pathlib import Path

from rich.console import Console

from driftgate_adapters import process
from driftgate_bot.chat import Conversation, Extra, conversation, converse
from driftgate_bot.config.load import load
from driftgate_bot.demo.build import SERVERS, build, confine
from driftgate_core.errors import BackendError, Code, Refusal
from driftgate_core.messages.message import Message, bullets, code, line, say, text, verbatim


class Site:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._turns = itertools.count()

    @property
    def has_terraform(self) -> bool:
        return (self._folder / "terraform").exists()

    def _edit_by_hand(self, server: str, turn: int) -> str:
        folder = self._folder / "servers" / server
        if turn % 2:
            (folder / "index.html").write_text(f"<h1>Back in {5 * turn} minutes</h1>\n")
            return f"servers/{server}/index.html"
        (folder / "web.conf").write_text(f"server_name {server};\nworkers {64 + turn};\ntls off;\n")
        return f"servers/{server}/web.conf"

    async def cause_drift(self, talk: Conversation, what: str) -> None:
        if what == "database" and self.has_terraform:
            main = self._folder / "terraform" / "main.tf"
            upgraded = re.sub(
                r"(?<=version = )\d+", lambda it: str(int(it[0]) + 1), main.read_text()
            )
            main.write_text(upgraded)
            talk.chat.show(
                say("Someone raised the engine's version in ", code("terraform/main.tf"))
            )
            await talk.say("scan database")
        elif what in ("", "all", *SERVERS):
            turn = next(self._turns)
            servers = SERVERS if what == "all" else [what or SERVERS[turn % len(SERVERS)]]
            edited = ", ".join(self._edit_by_hand(server, turn) for server in servers)
            talk.chat.show(say("Someone edited ", code(edited), " by hand."))
            await talk.say("scan shop")
        else:
            talk.chat.show(self.hints())

    async def look(self, talk: Conversation, _: str) -> None:
        paths = sorted(self._folder.glob("servers/*/*.*"))
        contents = (
            " ".join([f"{path.relative_to(self._folder)}:", *path.read_text().split()])
            for path in paths
        )
        talk.chat.show(Message(blocks=(verbatim("\n".join(contents)),)))

    def hints(self) -> Message:
        hints = {
            "look": "shows the real files, before and after",
            "drift": "edits another file by hand",
            "drift all": "edits every server, which takes break-glass",
            **({"drift database": "plans a destroy in Terraform"} if self.has_terraform else {}),
            "help": "lists driftgate's own commands",
            "quit": "ends the demo",
        }
        rows = (line(code(words), f" {does}") for words, does in hints.items())
        return Message(blocks=(bullets(rows),))


async def demo(keep: Path | None) -> None:
    async with AsyncExitStack() as stack:
        if keep is None:
            folder = await stack.enter_async_context(process.scratch())
        else:
            folder = _claim(keep.expanduser().resolve())
        Console().print(f"Building a shop of three servers with Ansible, in {folder}", markup=False)
        confine(folder)
        try:
            config = load(await build(folder))
        except BackendError as error:
            raise Refusal(Code.BACKEND, str(error)) from None
        site = Site(folder)
        async with conversation(config, chat=False) as talk:
            await site.cause_drift(talk, "")
            begin = text("Type ", code("approve 1"), " to put the file back. Also:")
            talk.chat.console.print()
            talk.chat.show(Message(blocks=(begin, *site.hints().blocks)))
            extras = {
                "drift": Extra("Change something by hand, then scan.", site.cause_drift),
                "look": Extra("Show the servers' real files.", site.look),
            }
            await converse(talk, config, extras)


def _claim(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise Refusal(Code.USAGE, f"{folder} isn't empty. Give the demo a new folder.")
    except OSError as error:
        raise Refusal(Code.USAGE, f"Can't use {folder}: {error.strerror}.") from None
    return folder
