"""The paths in a repository that some code reaches, such as its modules."""

import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

from driftgate_adapters.git.paths import FROM_PARENT, is_under, named_in
from driftgate_adapters.git.program import Git


async def _links(git: Git, folder: Path, commit: str, paths: Iterable[str]) -> list[str]:
    """Return the targets of the symbolic links among these paths."""
    listed = await git.run("ls-tree", "-rz", commit, "--", *paths, cwd=folder)
    found = []
    for blob, name in re.findall(r"(?:^|\0)120000 blob (\w+)\t([^\0]*)", listed):
        to = await git.run("cat-file", "blob", blob, cwd=folder)
        found.append(posixpath.normpath(posixpath.join(posixpath.dirname(name), to)))
    return [each for each in found if not each.startswith("/")]


async def reach(git: Git, folder: Path, commit: str, paths: Iterable[str]) -> set[str]:
    """Return these paths, and those that their files name by `../`, such as modules."""
    found, unread = set[str](), set(paths)
    given = tuple(unread)
    while unread:
        found |= unread
        search = (
            "grep",
            "-zIoE",
            "--no-color",
            "--no-line-number",
            "--no-column",
            FROM_PARENT,
        )
        finished = await git.attempt(*search, commit, "--", *unread, cwd=folder)
        named = [
            path
            for file, word in re.findall(rf"^{commit}:([^\0]*)\0(.*)", finished.stdout, re.M)
            if not file.endswith(".md")
            for path in named_in(word, file, given)
        ]
        named += await _links(git, folder, commit, unread)
        inside = (path for path in named if not path.startswith(".."))
        unread = {path for path in inside if not any(is_under(path, each) for each in found)}
    return found
