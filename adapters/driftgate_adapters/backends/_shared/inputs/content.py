"""Reading one file of a tree. A file that hasn't changed isn't read again."""

import hashlib
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from driftgate_adapters.files import is_lfs_pointer

SCRIPTS = (".sh", ".bash", ".py", ".rb", ".pl", ".js", ".ps1", ".sql")
_LARGEST_TEXT = 2**20
_MOST_CACHED = 100_000
# File times are coarse, so a file this new can change again and keep its times.
_SETTLED_AFTER = 2.0
_PARENT = re.compile(r"\|\s*dirname\s*\}\}|dirname\(path\.\w+\)\}?")
# It starts with plain text, which makes the search fast.
_UPWARD = re.compile(
    r"""\.\.(?<![\w.]\.\.)(?:(/[\w.@+/-]*)([$%{*]?)|(?:(?<=[/"']\.\.)|(?<=cd \.\.))(?![\w.]))"""
)
_SCRIPT_SUFFIX = re.compile(rf"\.(?:{'|'.join(suffix[1:] for suffix in SCRIPTS)})\b")
_COMPUTED = re.compile(r"\$\{[^}\n]{1,80}\}|\{\{[^}\n]{1,80}\}\}|\$\w+")
_ABSOLUTE = re.compile(r"(?<![\w.@+/})~*-])/[\w.@+-]+/[\w.@+/*-]+")
# Ways to name a folder above a script without writing `..`.
_PARENTS = re.compile(r"(?:\.parent){2,9}\b|\.parents\[([1-9])\]")
_DIRNAMES = re.compile(r"""dirname(?:[\s"($`]{1,9}(?:(?:os\.)?path\.)?dirname){1,9}""")
_GIT_TOP_FLAGS = ("--show-toplevel", "--show-cdup")
_LONG_PATH = re.compile(r"/[\w.@+-]+(?:/[\w.@+*-]+)*")
_HOME = re.compile(r"\$HOME\b|\$\{HOME\}")
# Among a file's paths, the top of its repository.
TOP = "(top)"
_CLOUD_KEYWORDS = {
    "aws": ("aws", "boto", "s3:", "eksctl"),
    "google": ("gcloud", "gcp", "gsutil", "google"),
    "azure": ("azure", "az "),
    "kubernetes": ("kube", "k8s", "helm", "flux", "oc "),
}
CLOUDS = frozenset(_CLOUD_KEYWORDS)


@dataclass(frozen=True, slots=True)
class Content:
    hash: str
    is_script: bool = False
    is_lfs_pointer: bool = False
    # As `paths_in`, `clouds_in` and `programs_in` give them.
    paths: tuple[str, ...] = ()
    clouds: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()


def _computed_parents(text: str) -> set[str]:
    levels = [int(match[1] or match[0].count(".") - 1) for match in _PARENTS.finditer(text)]
    levels += (call.count("dirname") - 1 for call in _DIRNAMES.findall(text))
    found = {"../" * level for level in levels}
    return found | {TOP} if any(flag in text for flag in _GIT_TOP_FLAGS) else found


def paths_in(text: str) -> tuple[str, ...]:
    """Return the paths in a text that go up a folder, and the absolute paths of scripts.

    A `*` stands for a part that is computed.
    """
    if "dirname" in text:
        text = _PARENT.sub("/..", text)
    found = {f"..{rest}*" if computed else f"..{rest}" for rest, computed in _UPWARD.findall(text)}
    for suffix in _SCRIPT_SUFFIX.finditer(text):
        line = text[max(suffix.start() - 400, 0) : suffix.end()].rpartition("\n")[2]
        absolute = _ABSOLUTE.findall(_COMPUTED.sub("*", line))
        found.update(path for path in absolute if path.endswith(SCRIPTS))
    return tuple(sorted(found | _computed_parents(text)))


def programs_in(text: str) -> tuple[str, ...]:
    """Return the paths in a text that may be a script's, and don't start in a known folder.

    Each is absolute, starts with `~`, or is what follows a computed folder.
    """
    text = _COMPUTED.sub("*", _HOME.sub("~", text))
    found = set()
    for path in _LONG_PATH.finditer(text):
        before = text[max(path.start() - 2, 0) : path.start()].rstrip("\"'")[-1:]
        if before == "~":
            found.add(f"~{path[0]}")
        elif before in ("*", ")", "`"):
            found.add(path[0][1:])
        elif not before.isalnum() and before not in ("/", "."):
            found.add(path[0])
    return tuple(sorted(found))


def clouds_in(text: str) -> tuple[str, ...]:
    """Return the clouds that code with this text may use."""
    text = text.lower()
    if "terraform " in text or "tofu " in text:
        return tuple(_CLOUD_KEYWORDS)
    return tuple(
        name for name, words in _CLOUD_KEYWORDS.items() if any(word in text for word in words)
    )


def names_in(text: str, names: frozenset[str]) -> frozenset[str]:
    """Return the names that the text has as whole words. The shell's `*/` matches them all."""
    if re.search(r"[\s/\"'=]\*/[\w;$*]", text) and not re.search(r"\*/\d", text):
        return names
    present = (name for name in names if name in text)
    return frozenset(
        name for name in present if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)
    )


def _text(path: str, start: bytes) -> str:
    """Decode a file's text, or return "" for a document, a binary or a large file."""
    if len(start) > _LARGEST_TEXT or b"\0" in start or path.endswith((".md", "ignore")):
        return ""
    return start.decode(errors="replace")


def _is_script(path: str, start: bytes) -> bool:
    return path.endswith(SCRIPTS) or start.startswith(b"#!")


def is_script(path: str) -> bool:
    """Whether a file is a script. Only its start is read, as it may be large data."""
    with suppress(OSError):
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                return _is_script(path, file.read(2))
    return False


def _version(status: os.stat_result) -> object:
    if time.time() - status.st_ctime < _SETTLED_AFTER:
        return object()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(_MOST_CACHED)
def _read(path: str, _version: object) -> Content:
    with Path(path).open("rb") as file:
        hashed = hashlib.sha256(start := file.read(_LARGEST_TEXT + 1))
        while chunk := file.read(_LARGEST_TEXT):
            hashed.update(chunk)
    text = _text(path, start)
    return Content(
        hashed.hexdigest(),
        _is_script(path, start),
        is_lfs_pointer(start),
        paths_in(text),
        clouds_in(text),
        programs_in(text),
    )


def read(path: str, status: os.stat_result) -> Content:
    try:
        return _read(path, _version(status))
    except OSError:
        # A step may still get at it, with sudo.
        return Content(f"unreadable {status.st_size} {status.st_mtime_ns}")


@lru_cache(_MOST_CACHED)
def _named(path: str, _version: object, names: frozenset[str]) -> frozenset[str]:
    with Path(path).open("rb") as file:
        return names_in(_text(path, file.read(_LARGEST_TEXT + 1)), names)


def named_by(path: str, names: frozenset[str]) -> frozenset[str]:
    try:
        return _named(path, _version(Path(path).stat()), names)
    except OSError:
        return frozenset()
