"""Which lines of two texts differ."""

import difflib
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

# difflib's time can grow with the square of the lines, or faster.
_MOST_PAIRS = 1000 * 1000

# The numbers of the removed lines, and of the lines that replace them.
Hunk = tuple[range, range]


def hunks(old: Sequence[str], new: Sequence[str]) -> Iterator[Hunk]:
    """Yield the ranges of lines that differ.

    Long texts are first split at the lines that each has exactly once.
    """
    if len(old) * len(new) <= _MOST_PAIRS:
        yield from _exact(old, new, 0, 0)
        return
    anchors = [(-1, -1), *_anchors(old, new), (len(old), len(new))]
    for (after, new_after), (end, new_end) in pairwise(anchors):
        start, new_start = after + 1, new_after + 1
        while start < end and new_start < new_end and old[start] == new[new_start]:
            start, new_start = start + 1, new_start + 1
        while start < end and new_start < new_end and old[end - 1] == new[new_end - 1]:
            end, new_end = end - 1, new_end - 1
        if (end - start) * (new_end - new_start) > _MOST_PAIRS:
            yield range(start, end), range(new_start, new_end)
        elif start < end or new_start < new_end:
            yield from _exact(old[start:end], new[new_start:new_end], start, new_start)


def _exact(old: Sequence[str], new: Sequence[str], at: int, new_at: int) -> Iterator[Hunk]:
    matcher = difflib.SequenceMatcher(None, old, new)
    for kind, start, end, new_start, new_end in matcher.get_opcodes():
        if kind != "equal":
            yield range(at + start, at + end), range(new_at + new_start, new_at + new_end)


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Return the longest in-order run of lines that each text has once, as pairs of numbers."""
    in_old, in_new = Counter(old), Counter(new)
    new_numbers = {line: at for at, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    # For each length, the rising run that ends lowest. Each pair is linked to the one before it.
    ends: list[tuple[int, int]] = []
    earlier: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in ((at, new_numbers[line]) for at, line in enumerate(old) if line in new_numbers):
        length = bisect_left(ends, pair[1], key=lambda end: end[1])
        earlier[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    run = ends[-1:]
    while run and (before := earlier[run[-1]]):
        run.append(before)
    return run[::-1]
