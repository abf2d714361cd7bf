"""The demo's own commands, which show the site and cause more drift."""

import itertools
import re
from pathlib import Path

from driftgate_bot.chat import Conversation, LocalCommand
from driftgate_bot.demo.build import SERVERS
from driftgate_core.messages.message import Block, Message, bullets, code, line, say, strong, text

_EDITS = (
    {"workers 4": "workers 64", "tls on": "tls off"},
    {"debug off": "debug on"},
    {"workers 4": "workers 1"},
    {"tls on": "tls off", "debug off": "debug on"},
)


class Site:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._as_built = self._settings(SERVERS[0]).read_text(encoding="utf-8")
        self._turns = itertools.count()
        self.has_database = (folder / "terraform").exists()

    def _settings(self, server: str) -> Path:
        return self._folder / "servers" / server / "web.conf"

    async def edit_by_hand(self, terminal: Conversation, which: str) -> None:
        if which not in ("", "all", *SERVERS):
            hint = "The database needs a working tofu or terraform. " if which == "database" else ""
            terminal.chat.show(Message(blocks=(text(f"{hint}The demo knows these:"), self.hints())))
            return
        turn = next(self._turns)
        content = self._as_built
        for old, new in _EDITS[turn % len(_EDITS)].items():
            content = content.replace(old, new)
        chosen = which or SERVERS[turn % len(SERVERS)]
        for path in map(self._settings, SERVERS if chosen == "all" else [chosen]):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content, encoding="utf-8")
        edited = f"servers/{'*' if chosen == 'all' else chosen}/web.conf"
        terminal.chat.show(say("Someone edits ", code(edited), " by hand."))
        await terminal.say("scan shop")

    async def upgrade_database(self, terminal: Conversation, _: str) -> None:
        main = self._folder / "terraform" / "main.tf"
        before = main.read_text(encoding="utf-8")
        after = re.sub(r"(?<=version = )\d+", lambda match: str(int(match[0]) + 1), before)
        main.write_text(after, encoding="utf-8")
        terminal.chat.show(say("Someone raises the engine's version in ", code("main.tf"), "."))
        await terminal.say("scan database")

    def _summary(self, path: Path) -> str:
        try:
            lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
        except OSError as error:
            return f"({error.strerror})"
        return " ".join(each.strip() for each in lines if not each.startswith("#"))

    async def look(self, terminal: Conversation, _: str) -> None:
        rows = (
            line(code(str(path.relative_to(self._folder))), f" {self._summary(path)}")
            for path in map(self._settings, SERVERS)
        )
        terminal.chat.show(Message(blocks=(bullets(rows),)))

    async def help(self, terminal: Conversation, verb: str) -> None:
        if verb not in ("look", "drift", "quit"):
            await terminal.say(f"help {verb}")
        if verb in ("", "look", "drift", "quit"):
            terminal.chat.show(Message(blocks=(text(strong("Only in the demo")), self.hints())))

    def commands(self) -> dict[str, LocalCommand]:
        database = LocalCommand("Plan a destroy in Terraform.", self.upgrade_database)
        return {
            "look": LocalCommand("Read the servers' real files.", self.look),
            "drift": LocalCommand("Edit another server by hand.", self.edit_by_hand),
            "drift all": LocalCommand("Edit all three. That takes break-glass.", self.edit_by_hand),
            **({"drift database": database} if self.has_database else {}),
            "help": LocalCommand("List every command.", self.help),
        }

    def hints(self) -> Block:
        hints = {words: each.summary for words, each in self.commands().items()}
        hints["quit"] = "End the demo."
        width = max(map(len, hints)) + 1
        return bullets(
            line(code(words), " " * (width - len(words)), summary)
            for words, summary in hints.items()
        )
