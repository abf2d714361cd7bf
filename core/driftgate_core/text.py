"""Small rules for text that people read."""

import difflib
import hashlib
import re
from collections.abc import Iterable, Sequence
from datetime import timedelta

# Terminal controls, marks that reorder or hide text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,9}(?:\.\d+)?)(ms|[dhms])"
_LONGEST = timedelta(days=3650)
_LARGEST_ID = 2**31 - 1
# In bytes. Addresses are indexed, and an entry of PostgreSQL's index holds about 2,700.
LONGEST_ADDRESS = 2000


def printable(text: str) -> str:
    """Return the text with every character that could control a screen escaped."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def as_address(text: str) -> str:
    """Return the text on one line. If too long, it keeps its start and gets a unique hash."""
    line = one_line(text)
    raw = line.encode()
    if len(raw) <= LONGEST_ADDRESS:
        return line
    mark = f"… (cut {hashlib.sha256(raw).hexdigest()[:16]})"
    return raw[: LONGEST_ADDRESS - len(mark.encode())].decode(errors="ignore") + mark


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 5) -> str:
    rest = len(names) - most
    shown = ", ".join(clip(name, 100) for name in names[:most])
    return shown + (f" and {rest:,} more" if rest > 0 else "")


def duration(span: timedelta) -> str:
    """Format a duration with its two largest units, as in `1h30m`."""
    seconds, parts = max(0, round(span.total_seconds())), []
    for unit, size in _UNITS.items():
        amount, seconds = divmod(seconds, size)
        if amount:
            parts.append(f"{amount}{unit}")
    return "".join(parts[:2]) or "0s"


def is_duration(word: str) -> bool:
    return bool(re.fullmatch(f"(?:{_PART})+", word.lower()))


def read_duration(typed: object) -> timedelta:
    text = "".join(typed.lower().split()) if isinstance(typed, str) else ""
    if not is_duration(text):
        raise ValueError('write a duration with its unit, such as "30s", "15m", "1h30m" or "2d"')
    units = {**_UNITS, "ms": 0.001}
    seconds = sum(float(amount) * units[unit] for amount, unit in re.findall(_PART, text))
    if seconds > _LONGEST.total_seconds():
        raise ValueError("write a duration of ten years at most")
    return timedelta(seconds=seconds)


def suggestion(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """Return a sentence that suggests the nearest choice, with a leading space, or nothing."""
    folded = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(word.casefold(), folded, n=1, cutoff=cutoff)
    return f" Did you mean “{folded[near[0]]}”?" if near else ""


def as_id(word: str, prefix: str = "") -> int | None:
    digits = word.casefold().rstrip(".,").removeprefix("#").removeprefix(prefix)
    valid = digits.isascii() and digits.isdigit() and len(digits) <= len(str(_LARGEST_ID))
    return int(digits) if valid and int(digits) <= _LARGEST_ID else None
