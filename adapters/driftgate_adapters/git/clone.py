"""The one cached clone of a repository, and the private checkouts that are made from it."""

import asyncio
import hashlib
import itertools
import posixpath
import re
import shutil
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path, PurePosixPath

from driftgate_adapters import locks
from driftgate_adapters.files import off_the_loop
from driftgate_adapters.git import lfs
from driftgate_adapters.git.program import Git
from driftgate_adapters.git.settings import GitSettings
from driftgate_core.errors import BackendError

_NO_BRANCH_NAME = re.compile(r"HEAD|refs/.*|[0-9a-f]{40}|[0-9a-f]{64}")
_WAY_UP = r"(\.\./)+[A-Za-z0-9_./@+-]*[$%{*]?"


def _short(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def is_under(path: str, folder: str) -> bool:
    """Both are inside the repository."""
    return folder == "." or f"{path}/".startswith(f"{folder}/")


def _meant_by(written: str, file: str, paths: Iterable[str]) -> list[str]:
    """Where a path in this file can lead. A role's or a script's may start in a folder above."""
    if written.endswith(tuple("$%{*")):
        written = posixpath.dirname(written)
    own, *above = (str(folder) for folder in PurePosixPath(file).parents)
    starts = [it for it in above if written.strip("./") and any(is_under(it, top) for top in paths)]
    return [posixpath.normpath(posixpath.join(start, written)) for start in (own, *starts)]


class Clone:
    def __init__(
        self, settings: GitSettings, git: Git, url: str, cache: Path, paths: Sequence[str]
    ) -> None:
        """`git` is signed in to `url`. `paths` say where in the repository the code is."""
        self.settings, self.git, self.url = settings, git, url
        self._cache, self._paths = cache, paths
        self.folder = cache / "git" / _short(url)
        self._ref = f"refs/driftgate/{_short(self.settings.ref)}"
        self._branch_mark = self.folder / f"{_short(self.settings.ref)}.branch"

    async def fetch(self) -> str:
        """The commit that the ref names now.

        Targets that share a repository share a fetch too, if it began after they asked.
        """
        asked, began = time.time_ns(), self.folder / f"{_short(self.settings.ref)}.fetched"
        async with locks.held(self.folder.with_suffix(".lock")):
            if not (self.folder / "HEAD").exists():
                await self.git.run(
                    "init", "--quiet", "--bare", str(self.folder), cwd=self.folder.parent
                )
            # With the lock held, one of git's own can only be what a killed fetch left.
            (self.folder / f"{self._ref}.lock").unlink(missing_ok=True)
            now = time.time_ns()
            if not (began.exists() and asked < int(began.read_bytes() or 0) <= now):
                await self._fetch_ref()
                began.write_text(str(now), encoding="ascii")
            return await self._commit()

    async def _fetch_ref(self) -> None:
        """Given the name alone, git would prefer a tag to the branch."""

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
            self._branch_mark.touch()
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
        return self._branch_mark.exists()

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

    async def _links(self, commit: str, paths: Iterable[str]) -> list[str]:
        """Where the symbolic links among these paths lead."""
        listed = await self.git.run("ls-tree", "-rz", commit, "--", *paths, cwd=self.folder)
        found = []
        for blob, name in re.findall(r"(?:^|\0)120000 blob (\w+)\t([^\0]*)", listed):
            to = await self.git.run("cat-file", "blob", blob, cwd=self.folder)
            found.append(posixpath.normpath(posixpath.join(posixpath.dirname(name), to)))
        return [each for each in found if not each.startswith("/")]

    async def reach(self, commit: str, paths: Iterable[str]) -> set[str]:
        """These paths, and those that their files name by `../`, such as modules and bases."""
        found, unread = set[str](), set(paths)
        given = tuple(unread)
        while unread:
            found |= unread
            search = ("grep", "-zIoE", "--no-color", "--no-line-number", "--no-column", _WAY_UP)
            ended = await self.git.attempt(*search, commit, "--", *unread, cwd=self.folder)
            named = [
                path
                for file, word in re.findall(rf"^{commit}:([^\0]*)\0(.*)", ended.stdout, re.M)
                if not file.endswith(".md")
                for path in _meant_by(word, file, given)
            ]
            named += await self._links(commit, unread)
            inside = (it for it in named if not it.startswith(".."))
            unread = {it for it in inside if not any(is_under(it, each) for each in found)}
        return found

    @asynccontextmanager
    async def workplace(self, target: str) -> AsyncIterator[Path]:
        """An empty folder. A target gets the same each time, as a plan can hold absolute paths."""
        home = self._cache / "checkouts" / _short(target)
        with ExitStack() as stack:
            slots = (home / str(number) for number in itertools.count())
            folder = next(it for it in slots if locks.take(it.with_suffix(".lock"), stack))
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
            await off_the_loop(folder.mkdir, 0o700)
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
        """Those of Git LFS that the target's code can reach."""

        async def needed(names: list[str]) -> list[str]:
            # So that each is downloaded once, and not for every checkout.
            await self.git.run("config", "lfs.storage", str(self.folder / "lfs"), cwd=folder)
            reached = await self.reach(commit, self._paths)
            return [name for name in names if any(is_under(name, each) for each in reached)]

        await lfs.fill(self.git, folder, needed)
