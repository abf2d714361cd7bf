"""Delivering a patch to the people who will merge it."""

from dataclasses import dataclass
from pathlib import Path

from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_core.model.patch import Patch, Sent


@dataclass(frozen=True)
class Parcel:
    patch: Patch
    # The same for the same change, however often it is asked for.
    name: str
    # A checkout that has the patch applied but not committed, if the target has `git`.
    checkout: Path | None


class Delivery:
    """The default delivery, which sends nothing beyond the patch file that every patch comes as.

    A subclass raises `BackendError` when it fails.
    """

    def __init__(self, target: TargetSettings, provisions: Provisions) -> None:
        self.target, self.provisions = target, provisions

    async def send(self, parcel: Parcel) -> Sent | None:
        """Deliver the patch. Sending the same parcel again must find what the first call made."""
        return None

    async def is_open(self, ticket: str) -> bool:
        return False
