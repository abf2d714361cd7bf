"""The backend: a session on one unit."""

import asyncio
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from pathlib import Path

from driftgate_adapters import locks
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terragrunt import watched
from driftgate_adapters.backends.terragrunt.cli import Folders
from driftgate_adapters.backends.terragrunt.live_unit import LiveUnit
from driftgate_adapters.backends.terragrunt.program import UnitProgram
from driftgate_adapters.backends.terragrunt.settings import TerragruntSettings
from driftgate_adapters.files import in_thread
from driftgate_adapters.process import runner
from driftgate_core.ports.backend import Session


@asynccontextmanager
async def open_program(
    settings: TerragruntSettings, provisions: Provisions
) -> AsyncIterator[tuple[UnitProgram, Path]]:
    """Provide the unit's program and a private folder. Both leave no file behind."""
    assert settings.path, "the settings require it"
    with ExitStack() as stack:
        work = locks.free_slot(watched.cache_of(provisions), stack).resolve()
        await asyncio.to_thread(shutil.rmtree, work, ignore_errors=True)
        await in_thread(work.mkdir, 0o700)
        async with runner.removed_afterwards(work), runner.scratch() as private:
            folders = Folders(work, private, provisions.cache.absolute() / "init.lock")
            yield UnitProgram(settings, settings.path, provisions, folders), private


class TerragruntBackend:
    def __init__(self, settings: TerragruntSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        async with (
            open_program(self._settings, self._provisions) as (program, folder),
            AsyncExitStack() as exit_stack,
        ):
            yield LiveUnit(program, folder, self._provisions, exit_stack).session()
