"""Finding the work tree that a folder is in, and its commit, without running git."""

import re
from pathlib import Path

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def top_of(folder: Path) -> Path | None:
    folder = folder.resolve()
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8").strip()
    except (OSError, ValueError):
        return ""


def head_of(top: Path) -> str | None:
    """Return the commit that is checked out. None if there is none, or refs aren't in files."""
    # In a linked work tree or a submodule, `.git` is a file that names the folder.
    own = top / (_text(top / ".git").removeprefix("gitdir: ") or ".git")
    shared = own / _text(own / "commondir")
    head = _text(own / "HEAD")
    if head.startswith("ref: "):
        ref = head.removeprefix("ref: ")
        head = _text(shared / ref) or _packed(shared, ref)
    return head if _COMMIT.fullmatch(head) else None


def _packed(folder: Path, ref: str) -> str:
    found = re.search(rf"^(\w+) {re.escape(ref)}$", _text(folder / "packed-refs"), re.M)
    return found[1] if found else ""
