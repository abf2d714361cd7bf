"""Which of a change's differences a person decides by, and so are shown first."""

import re
from collections.abc import Sequence
from dataclasses import replace

from driftgate_core.model.plan import Diff

_HASH = re.compile(r'"(?:(?:sha\d+:)?[0-9a-f]{32,}|[A-Za-z0-9+/]{42,}={1,2})"')
_LONG_HEX = re.compile(r"\b([0-9a-f]{12})[0-9a-f]{20,}\b")
_LINE_OF_TEXT = re.compile(r".*[ :]\d+")


def is_of_hashes(diff: Diff) -> bool:
    """Whether all that is known of it is hashes."""
    known = [diff.before, diff.after if diff.decided else None]
    matches = [_HASH.fullmatch(side) for side in known if side is not None]
    return bool(matches) and all(matches) and not _LINE_OF_TEXT.fullmatch(diff.path)


def _rank(diff: Diff) -> int:
    if diff.forces_replacement:
        return 0
    if not diff.decided:
        return 3
    return 2 if is_of_hashes(diff) else 1


def most_telling_first(diffs: Sequence[Diff]) -> list[Diff]:
    """Put what forces a replacement first, and hashes and unknown values last."""
    # An attribute's old and new items stay together.
    ranks: dict[str, int] = {}
    for diff in diffs:
        ranks[diff.path] = min(_rank(diff), ranks.get(diff.path, _rank(diff)))
    return sorted(diffs, key=lambda diff: ranks[diff.path])


def with_short_hashes(diff: Diff) -> Diff:
    """Cut long hashes to their start, unless the two sides would then look the same."""
    before, after = (side and _LONG_HEX.sub(r"\1…", side) for side in (diff.before, diff.after))
    return diff if before == after else replace(diff, before=before, after=after)
