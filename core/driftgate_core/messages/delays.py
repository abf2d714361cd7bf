"""What a person is told when their command is delayed."""

from dataclasses import replace
from datetime import timedelta

from driftgate_core.errors import Refusal
from driftgate_core.messages.message import Message, Tone, code, say, text, when
from driftgate_core.model.command import StoredCommand
from driftgate_core.text import clip, duration


def not_stored_yet() -> Message:
    return say(
        "That isn't stored yet, as the database is slow or down. I'm still trying, and will say "
        "how it ends. If you hear nothing within a minute, do it again.",
        tone=Tone.ATTENTION,
    )


def not_taken(error: BaseException) -> Message:
    why = f"{error} " if isinstance(error, Refusal) else ""
    return say(
        f"That couldn't be stored, so nothing was done. {why}Then try again.", tone=Tone.DANGER
    )


def postponed(refusal: Refusal, longest: timedelta) -> Message:
    return say(
        f"{refusal} Your command is stored, and is carried out if the database is back within "
        f"{duration(longest)}. I will tell you either way.",
        tone=Tone.ATTENTION,
    )


def form_not_opened() -> Message:
    return say("That took too long to open a form. Click again.")


def answered_late(stored: StoredCommand, answer: Message) -> Message:
    typed = stored.command.text
    what = code(clip(typed.partition(" --plan ")[0], 80)) if typed else "command"
    about = text(
        "A restart or an outage held up your ", what, " of ", when(stored.received_at), "."
    )
    return replace(answer, blocks=(about, *answer.blocks))
