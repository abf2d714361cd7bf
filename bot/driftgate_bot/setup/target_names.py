"""Naming the targets that `driftgate init` has found."""

import re
import unicodedata
from collections.abc import Sequence

from driftgate_adapters.backends._shared.discovery import Draft

_LONGEST_NAME = 40


def _names(draft: Draft) -> list[str]:
    """From the shortest to the longest."""
    plain = (unicodedata.normalize("NFKD", it).encode("ascii", "ignore") for it in draft.words)
    words = [word for it in plain if (word := "-".join(re.findall(r"\w+", it.decode().lower())))]
    tails = ("-".join(words[-size:]) for size in range(1, len(words) + 1))
    return [name for it in tails if (name := it[-_LONGEST_NAME:].lstrip("-_"))] or [draft.kind]


def by_name(drafts: Sequence[Draft]) -> dict[str, Draft]:
    """A name is as much of the path's end as no other target shares."""
    choices = [_names(draft) for draft in drafts]
    named: dict[str, Draft] = {}
    for draft, names in zip(drafts, choices, strict=True):
        own = (it for it in names if sum(it in others for others in choices) == 1)
        name = base = next(own, names[-1])
        number = 1
        while name in named:
            number += 1
            name = f"{base}-{number}"
        named[name] = draft
    return named
