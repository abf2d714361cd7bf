"""Writes a set of new files: all of them or none, and never over or through anything."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from driftgate_core.errors import Code, Refusal
from driftgate_core.text import one_line, some


def _obstacles(folder: Path, name: str) -> Iterator[str]:
    for parent in Path(name).parents[:-1]:
        path = folder / parent
        if path.is_symlink() or (path.exists() and not path.is_dir()):
            yield str(parent)
    if os.path.lexists(folder / name):
        yield name


def require_free(folder: Path, *names: str) -> None:
    if taken := sorted({each for name in names for each in _obstacles(folder, name)}):
        raise Refusal(
            Code.CONFIG,
            one_line(
                f"{folder} already has {some(taken)}, and import never overwrites. Nothing was "
                "written. Use another folder: “driftgate --config NEW/driftgate.toml import …”."
            ),
        )


def _quietly(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()


def _create(path: Path, content: str, undo: ExitStack) -> None:
    for parent in reversed(path.parents):
        if not parent.is_dir():
            parent.mkdir()
            undo.callback(_quietly, parent.rmdir)
    mode = 0o777 if content.startswith("#!") else 0o666
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        undo.callback(_quietly, path.unlink)
        file.write(content.encode())


def write_all(folder: Path, files: Mapping[str, str]) -> None:
    try:
        require_free(folder, *files)
        with ExitStack() as undo:
            for name, content in files.items():
                _create(folder / name, content, undo)
            undo.pop_all()
    except OSError as error:
        problem = f"Can't write {error.filename or folder}: {error.strerror}. Nothing was written."
        raise Refusal(Code.CONFIG, one_line(problem)) from None
