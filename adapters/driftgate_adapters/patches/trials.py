"""Planning patched copies of a target's code, and of the targets that share its files."""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from driftgate_adapters.backends._shared.env_command import fetch
from driftgate_adapters.backends._shared.guard import open_session
from driftgate_adapters.backends._shared.patch_kind import RefusesLinks, SharesFiles
from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.backends._shared.workspace import Workspace
from driftgate_adapters.backends.plugin_guard import backend_of
from driftgate_adapters.editing import mirror, text
from driftgate_adapters.files import in_thread
from driftgate_adapters.git import lfs
from driftgate_adapters.git.settings import TOP, host_and_path
from driftgate_adapters.process import runner
from driftgate_core.errors import BackendError
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.survey import Survey
from driftgate_core.workflows.runtime.memory import TemporaryMemory

Files = Mapping[Path, str]


@dataclass(frozen=True)
class Configured:
    name: str
    target: TargetSettings
    provisions: Provisions


def for_trial(provisions: Provisions) -> Provisions:
    """Return provisions with which a plan leaves nothing in the target's memory."""
    return replace(provisions, memory=TemporaryMemory(provisions.memory))


def files_of(rewrite: Rewrite) -> dict[Path, str]:
    for link in (path for path in rewrite.files if path.is_symlink()):
        shared = f"{link.name} is a link to {link.readlink()}, which others may share"
        raise BackendError(f"{shared}. Edit that by hand.")
    return {path.resolve(): new for path, new in rewrite.files.items()}


def _repository(target: TargetSettings) -> object:
    git = target.git
    return git and (host_and_path(git.url), git.ref)


class Trials:
    def __init__(self, space: Workspace, others: Sequence[Configured]) -> None:
        self._space, self._others = space, others
        self.own = Configured("", space.target, space.provisions)
        self._files_read: dict[str, Collection[Path]] = {}
        self._unpatched: dict[str, Survey] = {}

    def _top(self, first: Path) -> Path:
        """Return the folder that the patch's file names are relative to."""
        if self._space.checkout:
            return self._space.checkout.folder
        config_folder = self._space.provisions.folder.resolve()
        repository = next((folder for folder in first.parents if (folder / ".git").exists()), None)
        return repository or (
            config_folder if first.is_relative_to(config_folder) else first.parent
        )

    def diff(self, rewrite: Rewrite) -> str:
        """Return the diff, with as many context lines as reveal no secret.

        Context lines are part of a patch too, and `git apply` needs at least one.
        """
        files = files_of(rewrite)
        top = self._top(next(iter(files)))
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
    async def patched(self, which: Configured, files: Files) -> AsyncIterator[TargetSettings]:
        """Yield the settings of a copy of the target that has these files."""
        if checkout := self._space.checkout:
            await lfs.refuse_edits(checkout.clone.git, checkout.folder, list(files))
            old = {path: path.read_bytes() if path.exists() else None for path in files}
            try:
                for path, new in files.items():
                    path.write_bytes(new.encode())
                yield which.target
            finally:
                for path, content in old.items():
                    if content is None:
                        path.unlink(missing_ok=True)
                    else:
                        path.write_bytes(content)
            return
        # In the copy, a link would still lead to the real file.
        read = await self._read_by(which)
        linked = {path: files[path.resolve()] for path in read if path.resolve() in files}
        target = which.target
        copied = await in_thread(target.files_to_copy) if isinstance(target, RefusesLinks) else ()
        async with runner.scratch() as folder:
            await in_thread(mirror.make, folder, target.code_paths(), {**files, **linked}, copied)
            yield target.moved(Path("/"), folder)

    async def survey(self, which: Configured, files: Files) -> Survey:
        provisions = which.provisions
        if which is not self.own:
            provisions = await fetch(which.target, provisions)
        async with (
            self.patched(which, files) as copy,
            open_session(Workspace(copy, for_trial(provisions)), backend_of) as session,
        ):
            return await session.survey()

    async def unpatched(self, which: Configured) -> Survey:
        """Return the survey of a copy with no edit, to tell a patch's effects from the copy's."""
        if which.name not in self._unpatched:
            self._unpatched[which.name] = await self.survey(which, {})
        return self._unpatched[which.name]

    async def _read_by(self, which: Configured) -> Collection[Path]:
        if which.name not in self._files_read and isinstance(which.target, SharesFiles):
            self._files_read[which.name] = await in_thread(which.target.files_read)
        return self._files_read.get(which.name, ())

    async def readers(self, files: Files) -> list[Configured]:
        """Return the other targets that read any of these files."""
        checkout, found = self._space.checkout, []
        for other in self._others:
            if _repository(other.target) != _repository(self._space.target):
                continue
            target = other.target.moved(TOP, checkout.folder) if checkout else other.target
            read = {path.resolve() for path in await self._read_by(replace(other, target=target))}
            # A folder in the list stands for any file that is added to it.
            if any(path in read or (path.parent in read and not path.exists()) for path in files):
                found.append(replace(other, target=target))
        return found
