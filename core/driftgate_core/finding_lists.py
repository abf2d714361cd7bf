"""Several findings as one word, such as `F3-F6,F9`, so that a button can name just those."""

import re
from collections.abc import Iterable
from itertools import groupby

_PART = r"f(\d{1,9})(?:[-–]f?(\d{1,9}))?"
# Discord has 100 characters for a button's whole command.
_LONGEST, MOST = 70, 1000


def in_full(numbers: Iterable[int]) -> str:
    """Write finding numbers as one word, however long."""
    ordered, parts = sorted(set(numbers)), []
    for _, pairs in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in pairs)
        parts.append(f"F{first}-F{rest[-1]}" if rest else f"F{first}")
    return ",".join(parts)


def write(numbers: Iterable[int]) -> str | None:
    """Write finding numbers as one word. Returns None if it wouldn't fit in a button."""
    distinct = set(numbers)
    word = in_full(distinct)
    return word if 0 < len(word) <= _LONGEST and len(distinct) <= MOST else None


def write_some(numbers: Iterable[int]) -> str:
    """Write the numbers as one word or, if they don't fit, the first of them."""
    ordered = sorted(numbers)
    return write(ordered) or write(ordered[:1]) or ""


def read(word: str) -> list[range]:
    """Return the ranges of finding numbers in a word. The list is empty for any other word."""
    text = word.casefold().removeprefix("#").rstrip(".,")
    if not re.fullmatch(f"{_PART}(,{_PART})*", text, re.ASCII):
        return []
    return [range(int(first), int(last or first) + 1) for first, last in re.findall(_PART, text)]
