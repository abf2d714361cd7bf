"""Keyed digests, which tell plans apart without helping anyone guess a value in them."""

import hashlib
import hmac
import json
from dataclasses import dataclass, field, replace


def canonical(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), default=str).encode()


@dataclass(frozen=True)
class Digester:
    """Makes digests that are good for one target in one environment."""

    key: bytes = field(repr=False)
    target: str
    environment: str

    def for_any_target(self) -> "Digester":
        """For hashes that are stored, and must outlast a rename."""
        return replace(self, target="", environment="")

    def __call__(self, *facts: object) -> str:
        material = canonical([self.target, self.environment, facts])
        return hmac.new(self.key, material, hashlib.sha256).hexdigest()
