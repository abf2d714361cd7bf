"""Paths in a repository: as files name them, and as push events list them."""

import codecs
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

# For `git grep -E`: from a `../` to the end of its string or line.
FROM_PARENT = r"""\.\./[^"']*"""
_WORD = re.compile(r"(?:\.\./)+(?:[\w./@+-]|[^\x00-\x7f])*[$%{*]?")
_WITH_SPACES = re.compile(r"(?:\.\./)+[^$%{*\\]*[$%{*]?")


def is_under(path: str, folder: str) -> bool:
    """Whether a path is in a folder. Both are relative to the top of the repository."""
    return folder == "." or f"{path}/".startswith(f"{folder}/")


def named_in(text: str, file: str, tops: Iterable[str]) -> Iterator[str]:
    """Yield the paths that a match of `FROM_PARENT` in this file can mean.

    A space may end a path or be part of it, so both are taken.
    """
    for written in {*_WORD.findall(text), *_WITH_SPACES.findall(text.rstrip())}:
        yield from _possible_paths(written, file, tops)


def _possible_paths(written: str, file: str, tops: Iterable[str]) -> list[str]:
    """A role's or a script's path may be relative to a folder above the file."""
    if written.endswith(tuple("$%{*")):
        written = posixpath.dirname(written)
    own, *above = (str(folder) for folder in PurePosixPath(file).parents)
    starts = [
        folder
        for folder in above
        if written.strip("./") and any(is_under(folder, top) for top in tops)
    ]
    return [posixpath.normpath(posixpath.join(start, written)) for start in (own, *starts)]


def _unquoted(path: str) -> str:
    """Undo git's quoting, which writes “é” as `\\303\\251`."""
    if not re.fullmatch(r'"(?:[^"\\]|\\[0-3][0-7]{2}|\\[abfnrtv"\\])*"', path):
        return path
    escaped = path[1:-1].encode(errors="replace")
    return codecs.decode(escaped, "unicode_escape").encode("latin-1").decode(errors="replace")


def affects(changed: Iterable[str], watched: Iterable[str]) -> bool:
    """Whether a push that lists these paths can change a watched one.

    A submodule or a link is listed by its own path, and changes all that is below it. macOS
    writes an accent as a character of its own, so both forms count as one.
    """
    folders = {unicodedata.normalize("NFC", each) for each in watched}
    paths = (unicodedata.normalize("NFC", _unquoted(each)) for each in changed)
    return any(
        path == ".gitmodules" or is_under(path, folder) or is_under(folder, path)
        for path in paths
        for folder in folders
    )
