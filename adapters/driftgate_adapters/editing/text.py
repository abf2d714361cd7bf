"""Editing source files in place, so that everything else in them stays as it is."""

import codecs
import difflib
import re
from collections.abc import Iterable
from pathlib import Path

from driftgate_core.errors import BackendError

# A patch must keep a file's byte-order mark, so it stays in the text, before the first line.
BOM = codecs.BOM_UTF8.decode("utf-8")
# A start position, an end position, and the text that replaces what is between them.
Splice = tuple[int, int, str]


class CannotRewrite(Exception):
    """A change can't be written into the code. The message says why, and where to look."""


def read(path: Path) -> str:
    """Read a file, keeping its line endings and byte-order mark."""
    try:
        return path.read_bytes().decode("utf-8")
    except UnicodeDecodeError:
        raise BackendError(f"{path.name} isn't UTF-8. Save it again with that encoding.") from None


def spliced(text: str, splices: Iterable[Splice]) -> str:
    newline, parts, done = "\r\n" if "\r\n" in text else "\n", [], 0
    for start, end, new in sorted(splices, key=lambda each: each[:2]):
        parts += [text[done:start], re.sub(r"\r?\n", newline, new)]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1 or int(text.startswith(BOM))


def line_end(text: str, position: int) -> int:
    """Return the position just before the line ending."""
    found = re.compile(r"\r?\n|\Z").search(text, position)
    return found.start() if found else len(text)


def next_line(text: str, position: int) -> int:
    return text.find("\n", position) + 1 or len(text)


def line_number(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _lines(text: str) -> list[str]:
    """Split the text into lines as git does, only at line feeds."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def diff(name: str, old: str | None, new: str, context: int) -> str:
    """Return a diff for `git apply`. `old` is None for a file that doesn't exist yet."""
    # After a tab, git knows where a name with spaces ends.
    tab = "\t" if " " in name else ""
    source = "/dev/null" if old is None else f"a/{name}{tab}"
    lines = difflib.unified_diff(
        _lines(old or ""), _lines(new), source, f"b/{name}{tab}", n=context
    )
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
