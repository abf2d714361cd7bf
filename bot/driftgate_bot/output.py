"""What the command line prints, and how it exits."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from rich.console import Console
from rich.status import Status
from rich.text import Text

from driftgate_adapters.chat.terminal import render
from driftgate_core.errors import Code
from driftgate_core.messages.reply import Reply
from driftgate_core.text import clip

# Piped output is for programs, which don't want lines folded.
_UNFOLDED = 100_000
# For the spinner itself, and for the “^C” that a terminal may add to its line.
_SPINNER_ROOM = 5


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    DRIFT = 3


def exit_code(reply: Reply) -> Exit:
    if reply.refusal:
        return Exit.USAGE if reply.refusal.code in (Code.USAGE, Code.UNKNOWN_VERB) else Exit.FAILED
    if reply.failed:
        return Exit.FAILED
    return Exit.DRIFT if reply.drifted else Exit.OK


class Output:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self._errors = Console(stderr=True)
        self._spinner: Status | None = None
        self._last = ""

    def progress(self, text: str) -> None:
        """Show progress: a spinner on a terminal, or else each new line once on standard error."""
        if self._errors.is_terminal:
            self._spinner = self._spinner or self._errors.status("")
            self._spinner.update(Text(clip(text, self._errors.width - _SPINNER_ROOM)))
            self._spinner.start()
        elif text != self._last and not self.as_json:
            print(text, file=sys.stderr, flush=True)
        self._last = text

    @contextmanager
    def working(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._last = ""
            if self._spinner:
                self._spinner.stop()
                # One that is started again erases as many lines as it last took.
                self._spinner = None

    def finish(self, reply: Reply) -> Exit:
        if self.as_json:
            print(json.dumps(reply.envelope))
        else:
            console = Console(stderr=reply.refusal is not None)
            if not console.is_terminal:
                console.width = _UNFOLDED
            console.print(render.message(reply.message, "driftgate "))
        return exit_code(reply)
