"""The files that a unit may read, found without running Terragrunt. In doubt, a file counts."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from driftgate_adapters.backends._shared.discovery import small_text
from driftgate_adapters.backends.terraform import files_read
from driftgate_adapters.backends.terragrunt.settings import UNIT_FILES

_FILE_NAME = re.compile(r'[\w@+./-]*\.(?:hcl|tfvars)(?:\.json)?(?=")')
_LOCAL_SOURCE = re.compile(r'\bsource\s*=\s*"(?:\$\{.*\})?([./][^"]*)"')


def of_unit(folder: Path) -> set[Path]:
    found = files_read.of_root(folder, ())
    waiting = [folder / name for name in UNIT_FILES if (folder / name).is_file()]
    while waiting:
        if (file := waiting.pop()) in found:
            continue
        found.add(file)
        text, near = small_text(file), {folder, *folder.parents, file.parent}
        names = set(_FILE_NAME.findall(text))
        names.update(UNIT_FILES if "find_in_parent_folders()" in text else ())
        for name in names:
            waiting += list(filter(os.path.isfile, _from_each(near, name))) or _anywhere(
                folder, name
            )
        for source in _LOCAL_SOURCE.findall(text):
            for module in filter(os.path.isdir, _from_each(near, source)):
                found |= files_read.of_root(module, ())
    return found


def _from_each(folders: set[Path], name: str) -> Iterator[Path]:
    return (Path(os.path.normpath(folder / name.lstrip("/"))) for folder in folders)


def _anywhere(folder: Path, ending: str) -> list[Path]:
    """Return the repository's files that a path could mean, when only its end is written out."""
    top = next((each for each in folder.parents if (each / ".git").exists()), folder.parent)
    found: list[Path] = []
    for current, folders, files in os.walk(top):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths = (Path(current, name) for name in files if name not in UNIT_FILES)
        found += (path for path in paths if str(path).endswith(ending))
    return found
