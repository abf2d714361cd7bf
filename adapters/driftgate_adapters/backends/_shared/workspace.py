"""Getting a target ready for one session: its variables fetched, and its code checked out."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from driftgate_adapters.backends._shared.env_command import fetch
from driftgate_adapters.backends._shared.repository import TargetClone
from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.git.clone import Clone
from driftgate_adapters.git.settings import TOP
from driftgate_core.errors import BackendError


@dataclass(frozen=True)
class Checkout:
    clone: Clone
    folder: Path
    commit: str


@dataclass(frozen=True)
class Workspace:
    # Its paths point into the checkout, if there is one.
    target: TargetSettings
    provisions: Provisions
    checkout: Checkout | None = None
    # Why there is no checkout, though there should be.
    failure: BackendError | None = None


@asynccontextmanager
async def workspace(
    target: TargetSettings, provisions: Provisions, *, needs_code: bool = True
) -> AsyncIterator[Workspace]:
    provisions = await fetch(target, provisions)
    if target.git is None:
        yield Workspace(target, provisions)
        return
    clone = TargetClone(target, provisions)
    async with clone.checkout_folder(provisions.digest.target) as folder:
        try:
            await clone.check_out(commit := await clone.fetch(), folder)
            made = Workspace(target.moved(TOP, folder), provisions, Checkout(clone, folder, commit))
        except BackendError as error:
            if needs_code:
                raise
            made = Workspace(target, provisions, failure=error)
        yield made
