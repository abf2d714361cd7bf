"""Text for what a scan didn't cover, which goes beside every `clean` and `verified`."""

from collections.abc import Sequence

from driftgate_core.text import clip

_MOST, _LONGEST = 3, 160


def gaps(texts: Sequence[str], total: int) -> str:
    """List the first few of `total` gaps."""
    shown = [clip(each.rstrip("."), _LONGEST) for each in texts[:_MOST]]
    rest = total - len(shown)
    more = [f"{rest:,} more" if shown else f"{rest:,} that the next scan names"] if rest else []
    return "; ".join([*shown, *more])


def not_checked(texts: Sequence[str], total: int | None = None) -> str:
    """Return a sentence that lists the gaps, with a leading space.

    It is empty if there are none.
    """
    total = len(texts) if total is None else total
    return f" Not checked: {gaps(texts, total)}." if total else ""
