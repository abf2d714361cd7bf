"""Editing source files in place, so that everything else in them stays as it is."""

import codecs
import difflib
import re
from collections.abc import Iterable
from pathlib import Path

from driftgate_core.errors import BackendError

# A patch must keep a file's byte-order mark, so it stays in the text, before the first line.
BOM = codecs.BOM_UTF8.decode("utf-8")
# The text from one place to another, and what stands there instead.
Splice = tuple[int, int, str]


class CannotRewrite(Exception):
    """This can't be written into the code. The text says why, and where to look."""


def read(path: Path) -> str:
    """With its own line endings and byte-order mark."""
    try:
        return path.read_bytes().decode("utf-8")
    except UnicodeDecodeError:
        raise BackendError(f"{path.name} isn't UTF-8. Save it again with that encoding.") from None


def spliced(text: str, splices: Iterable[Splice]) -> str:
    ending, parts, done = "\r\n" if "\r\n" in text else "\n", [], 0
    for start, end, new in sorted(splices, key=lambda each: each[:2]):
        parts += [text[done:start], re.sub(r"\r?\n", ending, new)]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def line_start(text: str, place: int) -> int:
    return text.rfind("\n", 0, place) + 1 or int(text.startswith(BOM))


def line_end(text: str, place: int) -> int:
    """Just before the line's ending."""
    found = re.compile(r"\r?\n|\Z").search(text, place)
    return found.start() if found else len(text)


def next_line(text: str, place: int) -> int:
    return text.find("\n", place) + 1 or len(text)


def line_number(text: str, place: int) -> int:
    return text.count("\n", 0, place) + 1


def _lines(text: str) -> list[str]:
    """Git parts lines at nothing but a line feed."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def diff(name: str, old: str | None, new: str, context: int) -> str:
    """As `git apply` takes it. None is a file that isn't there yet."""
    # After a tab, git knows where a name with spaces ends.
    tab = "\t" * (" " in name)
    source = "/dev/null" if old is None else f"a/{name}{tab}"
    made = difflib.unified_diff(_lines(old or ""), _lines(new), source, f"b/{name}{tab}", n=context)
    return "".join(
        it if it.endswith("\n") else f"{it}\n\\ No newline at end of file\n" for it in made
    )
