"""Words for what a look didn't cover, which go beside every `clean` and `verified`."""

from collections.abc import Sequence

from driftgate_core.text import clip

_MOST, _LONGEST = 3, 160


def gaps(texts: Sequence[str], total: int) -> str:
    """The first few of `total` gaps, as a list."""
    shown = [clip(each.rstrip("."), _LONGEST) for each in texts[:_MOST]]
    rest = total - len(shown)
    more = [f"{rest:,} more" if shown else f"{rest:,} that the next scan names"] if rest else []
    return "; ".join([*shown, *more])


def not_checked(texts: Sequence[str], total: int | None = None) -> str:
    """A sentence with a space before it, or nothing."""
    total = len(texts) if total is None else total
    return f" Not checked: {gaps(texts, total)}." if total else ""
