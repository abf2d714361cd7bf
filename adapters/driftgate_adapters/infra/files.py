"""Finding and hashing the files that a tool's code consists of."""

import asyncio
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import ParamSpec, TypeVar

from driftgate_core.errors import BackendError

P = ParamSpec("P")
T = TypeVar("T")
LFS_POINTER = "version https://git-lfs.github.com/spec/v1"
_SCRIPTS = (".sh", ".bash", ".py", ".rb", ".pl", ".js", ".ps1", ".sql", ".yml", ".yaml")
_PATH_LIKE = re.compile(r"[\w.@+/-]+")
_NOT_CODE = {"node_modules", "__pycache__", "site-packages"}


async def off_the_loop(read: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    try:
        return await asyncio.to_thread(read, *args, **kwargs)
    except OSError as error:
        raise BackendError(f"Can't use {error.filename}: {error.strerror}.") from None


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_lfs_pointer(content: bytes) -> bool:
    is_short = len(content) <= 1024
    return is_short and content.startswith(LFS_POINTER.encode()) and b"\noid sha256:" in content


def walk(top: Path) -> Iterator[Path]:
    """The file itself, or every file in the folder that isn't in a hidden or installed one."""
    if top.is_file():
        yield top
    visited = set()
    for folder, inside, names in os.walk(top, followlinks=True):
        if (real := os.path.realpath(folder)) in visited or "pyvenv.cfg" in names:
            inside.clear()
            continue
        visited.add(real)
        inside[:] = sorted(it for it in inside if it[0] != "." and it not in _NOT_CODE)
        yield from (path for name in sorted(names) if (path := Path(folder, name)).is_file())


def is_script(path: Path) -> bool:
    if path.suffix in _SCRIPTS:
        return True
    if not os.access(path, os.X_OK):
        return False
    with path.open("rb") as file:
        return file.read(2) == b"#!"


def named_in(sources: Iterable[Path], folders: Sequence[Path]) -> dict[str, Path]:
    """The files that the sources mention, by a name that doesn't depend on where the code lies."""
    words = {word for it in sources for word in _PATH_LIKE.findall(it.read_text(errors="replace"))}
    found = {}
    for word in words:
        # What follows a variable for the code's folder looks like an absolute path, and may be one.
        absolute = [Path(word)] if word.startswith("/") and word.endswith(_SCRIPTS) else []
        # Nearly every word is no file, and making paths of them all would take most of the time.
        if not absolute and not any(os.access(f"{each}/{word}", os.F_OK) for each in {*folders}):
            continue
        places = [*(folder / word.lstrip("/") for folder in folders), *absolute]
        for number, path in enumerate(dict.fromkeys(places)):
            if os.path.isfile(path):  # noqa: PTH113 - this one takes a name that is too long
                found[f"{number}/{word}"] = path
    return found
