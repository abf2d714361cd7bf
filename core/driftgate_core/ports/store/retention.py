"""Removing old records."""

from datetime import datetime
from typing import Protocol


class RetentionWriter(Protocol):
    async def prune(self, before: datetime) -> dict[str, int]:
        """Remove some of the old output and resolved findings. Returns how many of each kind."""
