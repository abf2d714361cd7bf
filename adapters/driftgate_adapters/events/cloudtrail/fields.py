"""Reading fields of a record, any of which may be missing or of another type."""

from typing import Any

from driftgate_core.text import clip, one_line

Fields = dict[str, Any]
# What CloudTrail writes in place of a value that it withholds.
HIDDEN = "HIDDEN_DUE_TO_SECURITY_REASONS"
_LONGEST_TEXT = 300


def table(fields: Fields, key: str) -> Fields:
    value = fields.get(key)
    return value if isinstance(value, dict) else {}


def text(fields: Fields, key: str, limit: int = _LONGEST_TEXT) -> str:
    """Return a string on one printable line, or nothing."""
    value = fields.get(key)
    if not isinstance(value, str) or value == HIDDEN:
        return ""
    return clip(one_line(value.strip()[: limit + 1]), limit)


def flag(fields: Fields, key: str) -> bool:
    """Return whether it is true. CloudTrail writes some flags as strings."""
    value = fields.get(key)
    return value is True or (isinstance(value, str) and value.lower() == "true")
