"""An editable copy of someone's working folder, made of links to the real files."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path


def inside(scratch: Path, real: Path) -> Path:
    return scratch.joinpath(*real.parts[1:])


def make(
    scratch: Path, code: Collection[Path], edited: Mapping[Path, str], copied: Collection[Path] = ()
) -> None:
    """Build the copy in `scratch`, with the edited files written out.

    Each folder from the top down is a real one, so that any `../` in the code still works. So are
    the code's own, since kubectl doesn't follow a link to a folder. `copied` has the files that
    mustn't be links either.
    """
    ancestors = {parent for path in (*code, *edited, *copied) for parent in path.parents}

    def fill(real: Path, within: bool) -> None:
        inside(scratch, real).mkdir(exist_ok=True)
        entries = {path for path in (*ancestors, *code) if path.parent == real and path != real}
        with suppress(PermissionError):
            entries.update(real.iterdir())
        for entry in entries - edited.keys():
            is_folder = os.path.isdir(entry)  # noqa: PTH112 - Path.is_dir can raise PermissionError
            own = entry in code or (within and entry.name[0] != "." and not entry.is_symlink())
            if is_folder and (entry in ancestors or own) and entry != scratch:
                fill(entry, own)
            elif entry in copied:
                inside(scratch, entry).write_bytes(entry.read_bytes())
            else:
                inside(scratch, entry).symlink_to(entry)

    fill(Path("/"), False)
    for path, text in edited.items():
        inside(scratch, path).write_bytes(text.encode())
