"""Finding the programs and files that the configuration names."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from driftgate_core.errors import BackendError


def locate(names: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """Return the paths of the programs that are installed. Raise if none is."""
    if found := [path for name in names if (path := shutil.which(name, path=env.get("PATH")))]:
        return found
    raise BackendError(
        f"{' or '.join(names)} isn't on PATH. Install it, or give the target its full path."
    )


def require_paths(*paths: Path | None) -> None:
    for path in paths:
        if path and not path.exists():
            raise BackendError(f"{path} doesn't exist. Paths are relative to the configuration.")


def command_line(argv: Sequence[str], folder: Path, env: Mapping[str, str]) -> list[str]:
    """Return argv with the program's full path. A name with a slash is relative to the folder."""
    program, *args = argv
    if "/" not in program:
        return [locate([program], env)[0], *args]
    require_paths(folder / program)
    return [str(folder / program), *args]
