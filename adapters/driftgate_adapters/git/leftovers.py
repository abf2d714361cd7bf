"""Removing the files that an apply wrote in a checkout, since the checkout is temporary."""

import os
from collections.abc import Mapping
from pathlib import Path

from driftgate_adapters.files import in_thread
from driftgate_adapters.git.program import Git

# By path: when a file was last changed, and its size.
Stamps = Mapping[Path, tuple[int, int]]


def stamps(checkout: Path) -> Stamps:
    found = {}
    for folder, inside, names in os.walk(checkout):
        inside[:] = [each for each in inside if each != ".git"]
        for path in (Path(folder, name) for name in names):
            status = path.lstat()
            found[path] = (status.st_ctime_ns, status.st_size)
    return found


async def discard(git: Git, checkout: Path, before: Stamps) -> list[str]:
    """Put the checkout back as it was. Returns the names of the files that differed."""
    after = await in_thread(stamps, checkout)
    changed = sorted(path for path in {*before, *after} if before.get(path) != after.get(path))
    for path in (each for each in changed if each not in before):
        await in_thread(path.unlink)
    if any(each in before for each in changed):
        await git.run("checkout", "--quiet", "--force", "HEAD", cwd=checkout)
    return [path.relative_to(checkout).as_posix() for path in changed]
