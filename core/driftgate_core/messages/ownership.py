"""Who has a proposal or a finding, and the notes on it."""

from collections.abc import Iterator, Sequence

from driftgate_core.messages.message import (
    Block,
    Button,
    Line,
    bullets,
    joined,
    line,
    strong,
    text,
    when,
    who,
)
from driftgate_core.model.estate import Estate
from driftgate_core.model.finding import Finding
from driftgate_core.model.note import Note
from driftgate_core.model.proposal import Proposal
from driftgate_core.text import clip, count

TAKE = "Take it"
_MOST_NOTES = 3


def take_button(word: str) -> Button:
    return Button(TAKE, f"take {word}")


def note_row(note: Note, estate: Estate) -> Line:
    return line(who(estate.identity(note.by)), ", ", when(note.at), f": {note.text}")


def on_card(
    items: Sequence[Proposal | Finding], estate: Estate, *, in_full: bool = False
) -> Iterator[Block]:
    owners = dict.fromkeys(estate.identity(item.owner) for item in items if item.owner)
    if owners:
        yield text(strong("Owner: "), joined(map(who, owners)))
    notes = sorted(
        dict.fromkeys(note for item in items for note in item.notes), key=lambda note: note.at
    )
    shown = notes if in_full else notes[-_MOST_NOTES:]
    if notes:
        hidden = len(notes) - len(shown)
        yield text(
            strong("Notes:"), f" “show” has {count(hidden, 'earlier one')}." if hidden else ""
        )
        yield bullets(note_row(note, estate) for note in shown)


def in_row(item: Proposal | Finding, estate: Estate) -> Line:
    """Return the owner and the latest note, for the end of a row in a list."""
    owner = line(" ", who(estate.identity(item.owner)), " has it.") if item.owner else ()
    return line(owner, last_note(item))


def last_note(item: Proposal | Finding) -> str:
    return f" Note: {clip(item.notes[-1].text, 140)}" if item.notes else ""
