"""Naming the targets that `driftgate init` has found."""

import re
import unicodedata
from collections.abc import Sequence

from driftgate_adapters.backends._shared.discovery import Draft

_LONGEST_NAME = 40


def _names(draft: Draft) -> list[str]:
    """Return the possible names for a target, shortest first."""
    plain = (unicodedata.normalize("NFKD", word).encode("ascii", "ignore") for word in draft.words)
    words = [word for raw in plain if (word := "-".join(re.findall(r"\w+", raw.decode().lower())))]
    tails = ("-".join(words[-size:]) for size in range(1, len(words) + 1))
    return [name for tail in tails if (name := tail[-_LONGEST_NAME:].lstrip("-_"))] or [draft.kind]


def by_name(drafts: Sequence[Draft]) -> dict[str, Draft]:
    """Name each target by the shortest end of its path that no other target shares."""
    choices = [_names(draft) for draft in drafts]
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
