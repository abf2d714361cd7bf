"""Naming the targets that `driftgate init` has found."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from driftgate_adapters.backends._shared.discovery import Draft

_LONGEST_NAME = 40


def as_name(text: str) -> str:
    """Return the text as a name that can be typed, or "" if nothing of it can."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"\w+", plain.lower()))[-_LONGEST_NAME:].lstrip("-")


def _names(draft: Draft) -> list[str]:
    """Return the possible names for a target, shortest first."""
    words = [word for raw in draft.words if (word := as_name(raw))]
    tails = ("-".join(words[-size:]) for size in range(1, len(words) + 1))
    return [name for tail in tails if (name := tail[-_LONGEST_NAME:].lstrip("-_"))] or [draft.kind]


def by_name(drafts: Sequence[Draft], reserved: Collection[str]) -> dict[str, Draft]:
    """Name each target by the shortest end of its path that no other target shares."""
    choices = [
        [name for name in _names(draft) if name not in reserved] or [draft.kind] for draft in drafts
    ]
    named: dict[str, Draft] = {}
    for draft, names in zip(drafts, choices, strict=True):
        own = (choice for choice in names if sum(choice in others for others in choices) == 1)
        name = base = next(own, names[-1])
        number = 1
        while name in named:
            number += 1
            name = f"{base}-{number}"
        named[name] = draft
    return named
