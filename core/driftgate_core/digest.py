"""Keyed digests, which tell plans apart without helping anyone guess a value in them."""

import hashlib
import hmac
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date, time, timedelta
from pathlib import PurePath


def _encoded(value: object, other: Callable[[object], str]) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), default=other).encode()


def canonical(value: object) -> bytes:
    """Encode a value for the audit chain and other stored hashes. The output must never change."""
    return _encoded(value, str)


def _scalar(value: object) -> str:
    """Encode a configuration value that JSON has no type for."""
    if isinstance(value, PurePath | date | time | timedelta):
        return str(value)
    raise TypeError(
        f"A digest can't cover a {type(value).__name__}, whose text may differ in the next "
        "release. Give it the fields that matter."
    )


@dataclass(frozen=True)
class Digester:
    """Makes digests of plain values, which are good for one target in one environment."""

    key: bytes = field(repr=False)
    target: str
    environment: str
    # Plugins may give any object, which counts by its text.
    takes_objects: bool = False

    def for_any_target(self) -> "Digester":
        """Return a digester for stored hashes that must stay valid after a rename."""
        return replace(self, target="", environment="")

    def __call__(self, *facts: object) -> str:
        other = str if self.takes_objects else _scalar
        material = _encoded([self.target, self.environment, facts], other)
        return hmac.new(self.key, material, hashlib.sha256).hexdigest()
