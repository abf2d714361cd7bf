"""Reading commands, with completion and history where a person is typing."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Iterable, Mapping
from pathlib import Path
from typing import Protocol

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory
from prompt_toolkit.patch_stdout import patch_stdout
from rich.console import Console
from rich.text import Text

from driftgate_core.commands.completion import Choice, complete
from driftgate_core.commands.verbs import VERBS
from driftgate_core.model.actor import Actor, Origin
from driftgate_core.text import one_line
from driftgate_core.workflows.context import Context

PROMPT = "driftgate> "


class Prompt(Protocol):
    interactive: bool

    async def read(self, question: str = PROMPT) -> str | None:
        """The next line, or None at the end."""


class Piped:
    interactive = False

    def __init__(self, console: Console) -> None:
        self._console = console

    async def read(self, question: str = PROMPT) -> str | None:
        raw = await asyncio.to_thread(sys.stdin.buffer.readline)
        if not raw:
            return None
        line = raw.decode("utf-8-sig", errors="replace").strip()
        if line:
            self._console.print(Text(f"\n{question}{one_line(line)}", "bold"))
        return line


class Suggestions(Completer):
    def __init__(self, ctx: Context, actor: Actor, extra: Mapping[str, str]) -> None:
        self._ctx, self._actor = ctx, actor
        self._verbs = {**{name: verb.summary for name, verb in VERBS.items()}, **extra}

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterable[Completion]:
        return ()

    async def get_completions_async(
        self, document: Document, _: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        *words, last = document.text_before_cursor.lstrip().split(" ")
        for choice in await self._choices(words, last):
            yield Completion(choice.value, -len(last), display_meta=choice.about)

    async def _choices(self, words: list[str], last: str) -> list[Choice]:
        if not words:
            return [Choice(*it) for it in self._verbs.items() if it[0].startswith(last.lower())]
        params = verb.params if (verb := VERBS.get(words[0].lower())) else ()
        if last.startswith("-"):
            options = (Choice(f"--{each.name}", each.help) for each in params if each.option)
            return [each for each in options if each.value.startswith(last)]
        if params and (len(words) == 1 or params[0].usage.endswith("…")):
            return await complete(self._ctx, self._actor, Origin(), params[0], last)
        return []


class Typed:
    interactive = True

    def __init__(self, suggestions: Suggestions, history: Path) -> None:
        history.touch(mode=0o600)
        self._commands = PromptSession[str](history=FileHistory(history), completer=suggestions)
        self._questions = PromptSession[str]()

    async def read(self, question: str = PROMPT) -> str | None:
        session = self._commands if question == PROMPT else self._questions
        try:
            # Messages that arrive meanwhile are printed above the prompt.
            with patch_stdout(raw=True):
                return await session.prompt_async(question)
        except KeyboardInterrupt:
            return ""
        except EOFError:
            return None
