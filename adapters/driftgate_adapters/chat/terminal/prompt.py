"""Reading commands, with completion and history where a person is typing."""

import asyncio
import sys
import threading
from collections.abc import AsyncGenerator, Iterable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Protocol

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory
from prompt_toolkit.patch_stdout import patch_stdout
from rich.console import Console
from rich.text import Text

from driftgate_core.commands.verbs import VERBS
from driftgate_core.model.actor import Actor, Origin
from driftgate_core.ports.commands import Choice, Commands
from driftgate_core.text import one_line

PROMPT = "driftgate> "


class Prompt(Protocol):
    interactive: bool

    async def read(self, question: str = PROMPT) -> str | None:
        """Read a line. Return None at the end of input, or if the person cancels a question."""


def _next_line(into: Future[bytes]) -> None:
    # Unbuffered, because Python can't exit while a thread holds the buffer's lock.
    if into.set_running_or_notify_cancel():
        try:
            with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as stream:
                into.set_result(stream.readline())
        except OSError:
            into.set_result(b"")


class PipedPrompt:
    interactive = False

    def __init__(self, console: Console) -> None:
        self._console = console

    async def read(self, question: str = PROMPT) -> str | None:
        # Not asyncio's own threads: it waits for those, and a silent pipe would outlast Ctrl-C.
        reading = Future[bytes]()
        threading.Thread(target=_next_line, args=[reading], daemon=True).start()
        if not (raw := await asyncio.wrap_future(reading)):
            return None
        line = raw.decode("utf-8-sig", errors="replace").strip()
        if line:
            self._console.print(Text(f"\n{question}{one_line(line)}", "bold"), soft_wrap=True)
        return line


class Suggestions(Completer):
    """Completes commands. `extra` has the terminal's own, of one or two words, with summaries."""

    def __init__(self, commands: Commands, actor: Actor, extra: Mapping[str, str]) -> None:
        self._commands, self._actor = commands, actor
        self._summaries = {**{name: verb.summary for name, verb in VERBS.items()}, **extra}

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterable[Completion]:
        return ()

    async def get_completions_async(
        self, document: Document, _: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        before, _space, last = document.text_before_cursor.rpartition(" ")
        for choice in await self._choices(before.lower().split(), last):
            yield Completion(choice.value, -len(last), display_meta=choice.about)

    async def _choices(self, words: list[str], last: str) -> list[Choice]:
        if not words or words[0] not in VERBS:
            return [
                Choice(parts[-1], about)
                for command, about in self._summaries.items()
                if (parts := command.split())[:-1] == words and parts[-1].startswith(last.lower())
            ]
        params = VERBS[words[0]].params
        if last.startswith("-"):
            options = (Choice(f"--{each.name}", each.help) for each in params if each.option)
            return [each for each in options if each.value.startswith(last)]
        if params and (len(words) == 1 or params[0].usage.endswith("…")):
            found = await self._commands.complete(
                self._actor, Origin(), words[0], params[0].name, last
            )
            return [each for each in found if each.value.lower() not in words[1:]]
        return []


class InteractivePrompt:
    interactive = True

    def __init__(self, suggestions: Suggestions, history: Path) -> None:
        history.touch(mode=0o600)
        self._commands = PromptSession[str](
            history=FileHistory(history),
            completer=suggestions,
            # An open menu would take the arrow keys, and keep a third of a small screen empty.
            complete_while_typing=False,
        )
        self._questions = PromptSession[str]()

    async def read(self, question: str = PROMPT) -> str | None:
        session = self._commands if question == PROMPT else self._questions
        if question == PROMPT:
            print()
        try:
            # Messages that arrive meanwhile are printed above the prompt.
            with patch_stdout(raw=True):
                return await session.prompt_async([("bold", question)], handle_sigint=False)
        except KeyboardInterrupt:
            return "" if question == PROMPT else None
        except EOFError:
            return None
