"""What a backend remembers from one scan to the next."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Memo:
    """One address's entry in a backend's memory."""

    # JSON of the backend's own design. It is stored, so it holds no secret.
    data: dict[str, Any]
    # A person has dismissed the finding at this address since the entry was written.
    dismissed: bool = False
