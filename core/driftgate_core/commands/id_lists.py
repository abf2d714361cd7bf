"""Several numbers in one command, as in `41 42`, `41, 42`, `#41 and #42` or `F1 F2`."""

import re
from collections.abc import Sequence

from driftgate_core import finding_lists
from driftgate_core.text import as_id

_JOINERS = (",", "and", "&")


def in_word(word: str) -> list[str]:
    """Return the IDs in one word, or none if any of it is something else."""
    # A button names the findings of one target like this, to be dealt with together.
    if finding_lists.read(word):
        return [word.rstrip(".,")]
    parts = word.rstrip(".").strip(",").split(",")
    # No ID starts with a zero, but a time such as 0200 does.
    are_ids = all(as_id(part, "f") is not None and not re.match(r"0\d", part) for part in parts)
    return parts if are_ids else []


def leading(words: Sequence[str]) -> tuple[list[str], int]:
    """Return the IDs that the words start with, and how many words they take up."""
    ids: list[str] = []
    used = 0
    for position, word in enumerate(words):
        if found := in_word(word):
            ids, used = [*ids, *found], position + 1
        elif not ids or word.casefold() not in _JOINERS:
            break
    return ids, used


def in_text(text: str) -> list[str]:
    """Return the IDs in a form's field, or none if it holds anything else."""
    words = text.split()
    ids, used = leading(words)
    return ids if used == len(words) else []


def are_marked_alike(ids: Sequence[str]) -> bool:
    """Whether all start with `#`, or all with `F`, so that none is just a word of a sentence."""
    marks = {re.split(r"\d", each.casefold(), maxsplit=1)[0] for each in ids}
    return len(marks) == 1 and marks != {""}
