"""A service's repository: resolving a ref, listing commits, and building one artifact."""

import asyncio
import gzip
import posixpath
import re
import tarfile
from dataclasses import replace
from pathlib import Path

from driftgate_adapters import files
from driftgate_adapters.backends.service.operation import OperationContext
from driftgate_adapters.git import lfs
from driftgate_adapters.git.paths import is_under
from driftgate_adapters.git.program import REPOSITORY_VARIABLES, Git
from driftgate_adapters.process import runner
from driftgate_adapters.process.paths import command_line
from driftgate_core.errors import BackendError
from driftgate_core.text import clip

_COMMIT = re.compile(r"[0-9a-fA-F]{7,64}")
_KEPT_OUTPUT = 4000


def short(commit: str) -> str:
    return commit[:9]


class Source:
    def __init__(self, context: OperationContext) -> None:
        self._context, self._settings = context, context.settings
        self._git = Git(context.env, context.redactor, self._settings.timeout)
        self._url = self._git.signed_in(str(self._settings.repository), context.provisions.folder)
        self._folder, self._cloned = context.folder(), False

    async def _clone(self) -> Path:
        """Clone the history, once. Files are fetched when a commit is checked out."""
        clone = self._folder / "clone"
        if not self._cloned:
            flags = ("--quiet", "--bare", "--filter=blob:none", "--")
            await self._git.run("clone", *flags, self._url, str(clone), cwd=self._folder)
            self._cloned = True
        return clone

    async def reachable(self) -> None:
        await self._git.run("ls-remote", "--", self._url, "HEAD", cwd=self._folder)

    async def _commit(self, name: str) -> str | None:
        result = await self._git.attempt(
            "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}", cwd=await self._clone()
        )
        return None if result.code else result.stdout.strip()

    async def resolve(self, ref: str) -> str:
        """Return the commit that a ref names, and refuse an ambiguous one.

        Git would silently prefer a tag to a branch of the same name, and either to a commit.
        """
        branch = ref.removeprefix("origin/")
        names = [f"refs/heads/{ref}", f"refs/heads/{branch}", f"refs/tags/{ref}"]
        if ref == "HEAD" or ref.startswith("refs/"):
            names.append(ref)
        found = {commit for name in dict.fromkeys(names) if (commit := await self._commit(name))}
        if _COMMIT.fullmatch(ref):
            asked = f"--disambiguate={ref.lower()}"
            objects = (await self._git.run("rev-parse", asked, cwd=await self._clone())).split()
            found |= {commit for name in objects if (commit := await self._commit(name))}
        if not found:
            raise BackendError(f"The repository has no branch, tag or commit “{ref}”.")
        if len(found) > 1:
            raise BackendError(
                f"“{ref}” names more than one commit. Write refs/heads/{ref} or refs/tags/{ref}."
            )
        return found.pop()

    async def _log(self, *args: str) -> list[str]:
        flags = ("--no-show-signature", "--abbrev=9")
        output = await self._git.run("log", *flags, *args, "--", cwd=await self._clone())
        return output.split("\n")[:-1]

    async def subject(self, commit: str) -> str:
        return clip((await self._log("-1", "--format=%s", commit))[0], 100)

    async def between(self, old: str, new: str) -> list[str] | None:
        """The commits that only the new one has, newest first. None if either is unknown."""
        for commit in (old, new):
            if not (_COMMIT.fullmatch(commit) and await self._commit(commit)):
                return None
        return await self._log("--format=%h %s (%an)", f"{old}..{new}")

    async def build(self, commit: str, name: str) -> tuple[Path, str]:
        """Build a commit. Return the artifact, and the end of the build's output."""
        settings, checkout, output = self._settings, self._folder / "checkout", ""
        await self._git.run(
            "worktree", "add", "--quiet", "--detach", str(checkout), commit, cwd=await self._clone()
        )
        await self._git.fill_submodules(checkout)

        async def needed(names: list[str]) -> list[str]:
            packed = posixpath.normpath(settings.artifact)
            return [name for name in names if settings.build or is_under(name, packed)]

        await lfs.fill(self._git, checkout, needed)
        if settings.build:
            # What the service needs at run time mustn't be built into its artifact.
            unfetched = replace(self._context.provisions, fetched={})
            env, _ = settings.tool_environment(unfetched, REPOSITORY_VARIABLES)
            result = await runner.run(
                command_line(settings.build, checkout, env),
                cwd=checkout,
                env=env,
                timeout=settings.timeout,
                largest=runner.LARGEST_COMMAND_OUTPUT,
            )
            printed = result.stdout + result.stderr
            output = await asyncio.to_thread(self._context.redactor.tail, printed, _KEPT_OUTPUT)
            if result.code:
                raise BackendError(f"The build exited with {result.code}.\n{output[-600:]}".strip())
        built = (checkout / settings.artifact).resolve()
        if not (built.exists() and built.is_relative_to(checkout.resolve())):
            raise BackendError(f"The checkout has no {settings.artifact} after the build.")
        artifact = self._folder / f"{name}.tar.gz"
        stamp = int((await self._log("-1", "--format=%ct", commit))[0])
        await files.in_thread(pack, built, artifact, stamp)
        return artifact, output


def pack(built: Path, artifact: Path, stamp: int) -> None:
    """Write a reproducible archive: the same files always give the same bytes."""

    def plain(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if Path(member.name).name == ".git":
            return None
        member.uid, member.gid, member.uname, member.gname, member.mtime = 0, 0, "", "", stamp
        member.mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
        return member

    with (
        artifact.open("wb") as file,
        gzip.GzipFile("", "wb", 6, file, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w") as archive,
    ):
        archive.add(built, "." if built.is_dir() else built.name, filter=plain)
