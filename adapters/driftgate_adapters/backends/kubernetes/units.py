"""Durations and quantities, which operators write back in another spelling.

The server does that itself for its own kinds, but stores a custom resource's as plain text.
"""

import re
from fractions import Fraction
from typing import Any

_NUMBER = r"\d{1,20}(?:\.\d{1,20})?"
_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_DURATION_PART = re.compile(rf"({_NUMBER})({'|'.join(_NANOSECONDS)})")
_FACTORS = {
    "": Fraction(1),
    **{prefix: Fraction(1, 1000**power) for power, prefix in enumerate("mun", 1)},
    **{prefix: Fraction(1000**power) for power, prefix in enumerate("kMGTPE", 1)},
    **{f"{prefix}i": Fraction(1024**power) for power, prefix in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(
    rf"([+-]?(?:{_NUMBER}|\.\d{{1,20}})(?:[eE][+-]?\d{{1,2}})?)({'|'.join(_FACTORS)})"
)
# Elsewhere a number may be a version, where 1.10 isn't 1.1.
_QUANTITY_FIELDS = frozenset({"requests", "limits", "sizeLimit"})


def quantity(value: object) -> Fraction | None:
    found = _QUANTITY.fullmatch(str(value))
    return Fraction(found[1]) * _FACTORS[found[2]] if found else None


def in_one_spelling(value: Any, keys: tuple[str, ...]) -> Any:
    """Return the value with equal amounts made equal. `keys` lead to it."""
    if isinstance(value, dict):
        return {key: in_one_spelling(inner, (*keys, key)) for key, inner in value.items()}
    if isinstance(value, list):
        return [in_one_spelling(inner, keys) for inner in value]
    if _QUANTITY_FIELDS.intersection(keys[-2:]):
        amount = quantity(value)
        return value if amount is None else {"quantity": str(amount)}
    # A program gets these as they are written.
    is_text = keys[-1] in ("value", "args", "command") or "metadata" in keys
    if isinstance(value, str) and value and not is_text and not _DURATION_PART.sub("", value):
        parts = _DURATION_PART.findall(value)
        total = sum(Fraction(number) * _NANOSECONDS[unit] for number, unit in parts)
        return {"nanoseconds": str(total)}
    return value
