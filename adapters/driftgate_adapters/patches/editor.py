"""Making, testing and delivering a requested patch. The user's own files are never written."""

import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from driftgate_adapters.backends._shared.env_command import fetch
from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.backends._shared.workspace import Workspace, workspace
from driftgate_adapters.editing import mirror, text
from driftgate_adapters.files import in_thread
from driftgate_adapters.git import lfs
from driftgate_adapters.patches.accept import Accept
from driftgate_adapters.patches.delivery import Parcel
from driftgate_adapters.patches.registry import DELIVERIES
from driftgate_adapters.process import runner
from driftgate_core.errors import BackendError
from driftgate_core.model.catalog import Order
from driftgate_core.model.patch import Patch, Rewrite, Sent
from driftgate_core.text import clip
from driftgate_core.workflows.runtime.memory import TemporaryMemory


def _top(space: Workspace, files: Sequence[Path]) -> Path:
    """Return the folder that the patch's file names are relative to."""
    if space.checkout:
        return space.checkout.folder
    config_folder = space.provisions.folder.resolve()
    repository = next((folder for folder in files[0].parents if (folder / ".git").exists()), None)
    return repository or (
        config_folder if files[0].is_relative_to(config_folder) else files[0].parent
    )


def _diff(rewrite: Rewrite, files: Mapping[Path, str], top: Path) -> str:
    """Return the diff, with as many context lines as reveal no secret.

    Context lines are part of a patch too, and `git apply` needs at least one.
    """
    if outside := [path.name for path in files if not path.is_relative_to(top)]:
        raise BackendError(f"{outside[0]} lies outside the repository.")
    old = {path: text.read(path) if path.exists() else None for path in files}
    for context in (3, 2, 1):
        diff = "".join(
            text.diff(path.relative_to(top).as_posix(), old[path], new, context)
            for path, new in sorted(files.items())
        )
        if not rewrite.redactor.reveals(diff):
            return diff
    raise BackendError(
        "The patch would show a secret, in or next to a changed line. Edit the code by hand."
    )


@asynccontextmanager
async def _patched(space: Workspace, files: Mapping[Path, str]) -> AsyncIterator[TargetSettings]:
    if checkout := space.checkout:
        await lfs.refuse_edits(checkout.clone.git, checkout.folder, list(files))
        for path, new in files.items():
            path.write_bytes(new.encode())
        await checkout.clone.git.run("add", "--force", "--", *map(str, files), cwd=checkout.folder)
        yield space.target
        return
    async with runner.scratch() as folder:
        await in_thread(mirror.make, folder, space.target.code_paths(), files)
        yield space.target.moved(Path("/"), folder)


class Editor:
    def __init__(self, target: TargetSettings, provisions: Provisions) -> None:
        self._target, self._provisions = target, provisions

    async def amend(self, order: Order, addresses: Sequence[str]) -> tuple[Patch, Sent | None]:
        async with workspace(self._target, self._provisions) as space:
            delivery = DELIVERIES[self._target.delivery](self._target, space.provisions)
            trial = replace(space.provisions, memory=TemporaryMemory(space.provisions.memory))
            patch_kind = (
                Accept(order.args, addresses, trial)
                if order.action == "accept"
                else space.target.patch_kind(order, trial)
            )
            rewrite = await patch_kind.rewrite(space.target)
            if not rewrite.done:
                reasons = [f"{address}: {why}" for address, why in rewrite.left.items()]
                heading = "none of it can be written into the code.\n" if len(reasons) > 1 else ""
                raise BackendError(heading + clip("\n".join(reasons), 2000))
            for link in (path for path in rewrite.files if path.is_symlink()):
                shared = f"{link.name} is a link to {link.readlink()}, which others may share"
                raise BackendError(f"{shared}. Edit that by hand.")
            files = {path.resolve(): new for path, new in rewrite.files.items()}
            diff = await in_thread(_diff, rewrite, files, _top(space, list(files)))
            async with _patched(space, files) as copy:
                proved, proof = await patch_kind.prove(copy)
            patch = Patch(
                patch_kind.title,
                diff,
                rewrite.done,
                proof,
                proved,
                rewrite.left,
                patch_kind.weakens,
                patch_kind.diffs,
            )
            # Without the line numbers, which move as other commits land.
            suffix = space.provisions.digest(
                sorted(patch.done), re.findall(r"^[-+].*", diff, re.M)
            )[:10]
            name = re.sub(
                r"[^\w-]+", "-", f"{order.action}-{space.provisions.digest.target}-{suffix}"
            )
            return patch, await delivery.send(
                Parcel(patch, name, space.checkout.folder if space.checkout else None)
            )

    async def is_open(self, ticket: str) -> bool:
        provisions = await fetch(self._target, self._provisions)
        return await DELIVERIES[self._target.delivery](self._target, provisions).is_open(ticket)
