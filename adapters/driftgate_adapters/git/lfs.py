"""Replacing Git LFS pointers in a checkout with the real files."""

import re
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from driftgate_adapters.files import LFS_POINTER, in_thread, is_lfs_pointer
from driftgate_adapters.git.program import Git
from driftgate_core.errors import BackendError
from driftgate_core.text import one_line, some

_MAX_NAMED = 200


def _pointers(checkout: Path, names: Sequence[str]) -> list[str]:
    def start_of(name: str) -> bytes:
        with (checkout / name).open("rb") as file:
            return file.read(2048)

    return [name for name in names if is_lfs_pointer(start_of(name))]


def _by_repository(checkout: Path, names: Sequence[str]) -> dict[Path, list[str]]:
    """Group the files by repository. A submodule keeps its large files on its own server."""
    found: dict[Path, list[str]] = {}
    for path in (checkout / name for name in names):
        top = next(folder for folder in path.parents if (folder / ".git").exists())
        found.setdefault(top, []).append(path.relative_to(top).as_posix())
    return found


async def _pull(git: Git, repository: Path, names: Sequence[str]) -> None:
    # It takes patterns, with commas between them. With none, it fetches every file.
    plain = len(names) <= _MAX_NAMED and all(re.fullmatch(r"[\w./@+-]+", name) for name in names)
    include = ",".join(names) if plain else ""
    await git.run("lfs", "install", "--local", "--force", "--skip-repo", cwd=repository)
    await git.run("lfs", "pull", f"--include={include}", "--exclude=", cwd=repository)


async def fill(
    git: Git, checkout: Path, choose: Callable[[list[str]], Awaitable[list[str]]] | None = None
) -> None:
    """Download the chosen LFS files, and remove the other pointers so that none is deployed."""
    search = ("grep", "-lzF", "--no-color", "--recurse-submodules", "-e", LFS_POINTER)
    finished = await git.attempt(*search, cwd=checkout)
    # It exits with 1 when nothing matches.
    listed = finished.stdout if finished.code in (0, 1) else await git.run(*search, cwd=checkout)
    pointers = await in_thread(_pointers, checkout, listed.split("\0")[:-1])
    needed = await choose(pointers) if choose and pointers else pointers
    for name in set(pointers) - set(needed):
        await in_thread((checkout / name).unlink)
    if not needed:
        return
    if (await git.attempt("lfs", "version", cwd=checkout)).code:
        raise BackendError(
            f"Git LFS holds {one_line(some(needed, 3))}, and git-lfs isn't installed. Install it "
            "where driftgate runs."
        )
    for repository, names in (await in_thread(_by_repository, checkout, needed)).items():
        await _pull(git, repository, names)
    if unresolved := await in_thread(_pointers, checkout, needed):
        raise BackendError(
            f"Git LFS gave only a pointer for {one_line(some(unresolved, 3))}. Check that "
            ".gitattributes lists it, and that its content was pushed."
        )


async def refuse_edits(git: Git, checkout: Path, paths: Sequence[Path]) -> None:
    """Refuse to edit an LFS file. Its commit would point to content that was never uploaded."""
    for path in paths:
        attribute = await git.run("check-attr", "filter", "--", str(path), cwd=checkout)
        if attribute.rstrip().endswith(": filter: lfs"):
            raise BackendError(f"{path.name} is stored in Git LFS, so edit it by hand.")
