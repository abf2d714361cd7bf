"""Listing and hashing files, off the event loop."""

import asyncio
import hashlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ParamSpec, TypeVar

from driftgate_core.errors import BackendError

P = ParamSpec("P")
T = TypeVar("T")
LFS_POINTER = "version https://git-lfs.github.com/spec/v1"
_NOT_CODE = {"node_modules", "__pycache__", "site-packages"}


async def in_thread(read: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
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
    """Yield the file, or the folder's files, skipping hidden folders and installed packages."""
    if top.is_file():
        yield top
    visited = set()
    for folder, inside, names in os.walk(top, followlinks=True):
        if (real := os.path.realpath(folder)) in visited or "pyvenv.cfg" in names:
            inside.clear()
            continue
        visited.add(real)
        inside[:] = sorted(child for child in inside if child[0] != "." and child not in _NOT_CODE)
        yield from (path for name in sorted(names) if (path := Path(folder, name)).is_file())
