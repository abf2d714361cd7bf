"""The answer to a command."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from driftgate_core.errors import Refusal
from driftgate_core.messages.message import (
    Attachment,
    Button,
    Form,
    Line,
    Message,
    Tone,
    line,
    say,
    text,
    verbatim,
    who,
)

_WHO_CAN = " Who can "
_CHAT_ACCOUNT = re.compile(r"(?<= )((?!cli:)[a-z-]+:\w+)")


@dataclass(frozen=True)
class Reply:
    message: Message
    # The keys of the JSON answer.
    data: Mapping[str, Any] = field(default_factory=dict)
    refusal: Refusal | None = None
    form: Form | None = None
    # The proposals that this command approved to run now.
    started: tuple[int, ...] = ()
    # The proposals that it led to, and that may run unattended.
    unattended: tuple[int, ...] = ()
    # A shorter answer for chat, used when the channel gets the card anyway.
    brief: Message | None = None
    # The proposal's card and thread show the outcome, so no answer is needed there.
    announced: bool = False
    failed: bool = False
    drifted: bool = False
    status: str = "ok"
    # For a terminal to save. Chat gets it through the outbox.
    file: Attachment | None = None

    @property
    def envelope(self) -> dict[str, Any]:
        """The whole JSON answer."""
        if self.refusal:
            error = {"code": self.refusal.code, "message": str(self.refusal)}
            return {"status": "error", "error": error}
        return {"status": self.status, **self.data}


def _with_names(sentences: str) -> Line:
    """Mark the accounts in a refusal's list of who can vote, so that chat shows their names."""
    before, opening, listed = sentences.rpartition(_WHO_CAN)
    if not opening:
        return line(sentences)
    # What the pattern matched is at the odd positions.
    parts = _CHAT_ACCOUNT.split(listed)
    return line(before, opening, *(who(each) if at % 2 else each for at, each in enumerate(parts)))


def refused(refusal: Refusal) -> Reply:
    first, _, rest = str(refusal).partition("\n")
    message = say(_with_names(first), tone=Tone.DANGER)
    if rest:
        message = Message(blocks=(text(first), verbatim(rest)), tone=Tone.DANGER)
    if refusal.form:
        message = replace(
            message, buttons=(Button("Fill in a form…", refusal.form, form_only=True),)
        )
    return Reply(message, refusal=refusal)
