"""The one cached clone of a repository, and the private checkouts that are made from it."""

import asyncio
import hashlib
import re
import shutil
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from driftgate_adapters import locks
from driftgate_adapters.files import in_thread
from driftgate_adapters.git import lfs
from driftgate_adapters.git.paths import is_under
from driftgate_adapters.git.program import Git
from driftgate_adapters.git.reach import reach
from driftgate_adapters.git.settings import GitSettings
from driftgate_core.errors import BackendError

_NO_BRANCH_NAME = re.compile(r"HEAD|refs/.*|[0-9a-f]{40}|[0-9a-f]{64}")


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class Clone:
    def __init__(
        self, settings: GitSettings, git: Git, url: str, cache: Path, paths: Sequence[str]
    ) -> None:
        """`git` must be signed in to `url`. `paths` are where the code is in the repository."""
        self.settings, self.git, self.url = settings, git, url
        self._cache, self._paths = cache, paths
        self.folder = cache / "git" / _short_hash(url)
        self._ref = f"refs/driftgate/{_short_hash(self.settings.ref)}"
        self._branch_marker = self.folder / f"{_short_hash(self.settings.ref)}.branch"

    async def fetch(self) -> str:
        """Fetch the ref, and return the commit that it names now.

        Targets that share a repository share a fetch too, if it began after they asked.
        """
        asked, began = time.time_ns(), self.folder / f"{_short_hash(self.settings.ref)}.fetched"
        async with locks.held(self.folder.with_suffix(".lock")):
            if not (self.folder / "HEAD").exists():
                await self.git.run(
                    "init", "--quiet", "--bare", str(self.folder), cwd=self.folder.parent
                )
            # We have the lock, so any lock file of git's own was left by a killed fetch.
            (self.folder / f"{self._ref}.lock").unlink(missing_ok=True)
            now = time.time_ns()
            if not (began.exists() and asked < int(began.read_bytes() or 0) <= now):
                await self._fetch_ref()
                began.write_text(str(now), encoding="ascii")
            return await self._commit()

    async def _fetch_ref(self) -> None:
        """Fetch the ref, as a branch if it is one. Given only the name, git would prefer a tag."""

        async def fetch(name: str) -> None:
            wanted = f"+{name}:{self._ref}"
            await self.git.run(
                "fetch", "--quiet", "--no-tags", "--", self.url, wanted, cwd=self.folder
            )

        name = self.settings.ref
        if _NO_BRANCH_NAME.fullmatch(name):
            await fetch(name)
            return
        try:
            await fetch(f"refs/heads/{name}")
            self._branch_marker.touch()
        except BackendError as error:
            if "couldn't find remote ref" not in str(error).lower():
                raise
            if self.follows_a_branch:
                raise BackendError(
                    f"The branch “{name}” is gone from the repository. Restore it, or change "
                    f"git.ref. To follow a tag of that name, write refs/tags/{name}."
                ) from None
            await fetch(name)

    @property
    def follows_a_branch(self) -> bool:
        """Whether the ref is a name that a fetch has found to be a branch's."""
        return self._branch_marker.exists()

    async def _commit(self) -> str:
        return (await self.git.run("rev-parse", f"{self._ref}^{{commit}}", cwd=self.folder)).strip()

    async def last_fetched(self) -> str | None:
        try:
            return await self._commit()
        except BackendError:
            return None

    async def files(self, commit: str) -> list[str]:
        listed = await self.git.run("ls-tree", "-rz", "--name-only", commit, cwd=self.folder)
        return listed.split("\0")[:-1]

    async def reach(self, commit: str, paths: Iterable[str]) -> set[str]:
        return await reach(self.git, self.folder, commit, paths)

    @asynccontextmanager
    async def checkout_folder(self, target: str) -> AsyncIterator[Path]:
        """Provide an empty folder for a checkout.

        A target gets the same folder each time, since a plan can contain absolute paths.
        """
        parent = self._cache / "checkouts" / _short_hash(target)
        with ExitStack() as stack:
            folder = locks.free_slot(parent, stack)
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
            await in_thread(folder.mkdir, 0o700)
            try:
                yield folder
            finally:
                await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    async def check_out(self, commit: str, folder: Path) -> None:
        await self.git.run("init", "--quiet", cwd=folder)
        (folder / ".git/objects/info/alternates").write_bytes(
            bytes(self.folder / "objects") + b"\n"
        )
        await self.git.run("checkout", "--quiet", "--detach", commit, cwd=folder)
        await self.git.run("remote", "add", "origin", self.url, cwd=folder)
        await self.git.fill_submodules(folder)
        await self.fill_large_files(commit, folder)

    async def fill_large_files(self, commit: str, folder: Path) -> None:
        """Download the Git LFS files that the target's code can reach."""

        async def needed(names: list[str]) -> list[str]:
            # So that each is downloaded once, and not for every checkout.
            await self.git.run("config", "lfs.storage", str(self.folder / "lfs"), cwd=folder)
            reached = await self.reach(commit, self._paths)
            return [name for name in names if any(is_under(name, each) for each in reached)]

        await lfs.fill(self.git, folder, needed)
