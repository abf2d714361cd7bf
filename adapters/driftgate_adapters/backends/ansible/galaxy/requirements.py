"""Finding and reading a project's requirements files."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, StrEnum
from pathlib import Path
from typing import Any

import yaml

from driftgate_core.errors import BackendError

INSTALL_INFO = "meta/.galaxy_install_info"
_LARGEST_FILE = 2**20
_NULLS = ("", "~", "null")
_NAME = re.compile(r"\w+\.\w+")
_EXACT_VERSION = re.compile(r"(==)?v?\d+(\.\d+)+([-+][\w.+-]+)?")
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class Kind(StrEnum):
    ROLES = "roles"
    COLLECTIONS = "collections"


class Source(Enum):
    # A commit, or one version on Galaxy.
    PINNED = "pinned"
    # A branch or a tag.
    GIT = "git"
    # An archive or a folder on this machine.
    LOCAL = "local"
    # Only installing it tells what it is now: a URL, or a range of versions.
    FLOATING = "floating"


@dataclass(frozen=True)
class Requirement:
    kind: Kind
    # The file that lists it, relative to where Ansible runs.
    file: str
    # As ansible-galaxy takes it. Its URLs may have credentials.
    entry: Any
    # Empty for a collection whose name only its source knows.
    name: str
    source: Source
    location: str
    version: str

    def copy_in(self, folders: Iterable[Path]) -> Path | None:
        """Return the first copy of it in these folders of roles, or of collections."""
        is_role = self.kind is Kind.ROLES
        inside = self.name if is_role else f"ansible_collections/{self.name.replace('.', '/')}"
        for path in (folder / inside for folder in folders if self.name):
            with suppress(OSError, ValueError):
                if any(path.iterdir()):
                    return path
        return None

    def other_version_in(self, copy: Path) -> str:
        """Return the version that ansible-galaxy put in a folder, unless this allows it."""
        with suppress(OSError, BackendError, LookupError, TypeError):
            if self.kind is Kind.ROLES:
                found = _load(copy / INSTALL_INFO, "")["version"]
            elif _EXACT_VERSION.fullmatch(self.version):
                found = _load(copy / "MANIFEST.json", "")["collection_info"]["version"]
            else:
                return ""
            if self.version and found not in (*_NULLS, self.version.removeprefix("==")):
                return str(found)
        return ""


def _git_source(version: str) -> Source:
    return Source.PINNED if _COMMIT.fullmatch(version) else Source.GIT


def _galaxy_source(version: str) -> Source:
    return Source.PINNED if _EXACT_VERSION.fullmatch(version) else Source.FLOATING


def _role(entry: Any, file: str, cwd: Path) -> Requirement:
    if isinstance(entry, str):
        entry = dict(
            zip(("src", "version", "name"), map(str.strip, entry.split(",")), strict=False)
        )
    name, version = entry.get("role") or entry.get("name", ""), entry.get("version", "")
    location, scm = entry.get("src") or name, entry.get("scm")
    if prefix := re.match(r"(git|hg)\+", location):
        scm, location = prefix[1], location[prefix.end() :]
    elif re.match(r"http.*github\.com", location) and not location.endswith(".tar.gz"):
        scm = "git"
    if not location:
        raise BackendError(f"{file} has a role with neither name nor src. Give it one.")
    # A URL's query may have a token, and the name becomes a folder's.
    last = location.partition("?")[0].rstrip("/").rpartition("/")[2]
    name = name or re.sub(r"\.git$|\.tar\.gz$", "", last)
    if scm:
        source = _git_source(version) if scm == "git" else Source.FLOATING
        # ansible-galaxy clones in a temporary folder, where a relative path leads nowhere.
        location = location if ":" in location else str(cwd / location)
    elif os.path.isfile(cwd / location):  # noqa: PTH113 - it never raises
        source = Source.LOCAL
    else:
        source = Source.FLOATING if "://" in location else _galaxy_source(version)
    # It takes what comes before any first + for the scm, so that is where the scm goes.
    entry = {"name": name, "src": f"{scm}+{location}" if scm else location, "version": version}
    return Requirement(Kind.ROLES, file, entry, name, source, location, version)


def _collection(entry: Any, file: str, cwd: Path) -> Requirement:
    entry = {"name": entry} if isinstance(entry, str) else entry
    name, version, given = entry.get("name", ""), entry.get("version", ""), entry.get("type")
    is_named = bool(_NAME.fullmatch(name))
    location = entry.get("source", name) if is_named or not name else name
    if not location:
        raise BackendError(f"{file} has a collection with neither name nor source. Give it one.")
    if given == "git" or location.startswith(("git+", "git@")):
        location, _, inline_version = location.removeprefix("git+").partition(",")
        location, version = location.partition("#")[0], inline_version or version.strip("*")
        source = _git_source(version)
    elif is_named and given in (None, "galaxy"):
        source = _galaxy_source(version)
    else:
        is_local = os.path.exists(cwd / location)  # noqa: PTH110 - it never raises
        source = Source.LOCAL if is_local else Source.FLOATING
    name = name if is_named else ""
    return Requirement(Kind.COLLECTIONS, file, entry, name, source, location, version)


def _load(path: Path, file: str) -> Any:
    if path.stat().st_size > _LARGEST_FILE:
        raise BackendError(f"{file} is larger than 1 MB. Is it a requirements file?")
    try:
        # Every value stays text, so version 1.10 doesn't become 1.1.
        return yaml.load(path.read_bytes(), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        # The parser's own message quotes the line, which may have a password.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise BackendError(f"{file} isn't valid YAML{where}. Correct it.") from None


def _is_value(key: str, value: Any) -> bool:
    if key == "signatures" and isinstance(value, list):
        return all(isinstance(each, str) for each in value)
    return isinstance(value, str) and value not in _NULLS


def _entries(listed: Any, file: str, kind: Kind) -> Iterator[Any]:
    if not listed or listed in _NULLS:
        return
    if not isinstance(listed, list) or any(isinstance(entry, list) for entry in listed):
        raise BackendError(f"The {kind} in {file} must be a list of names or tables.")
    for entry in listed:
        if isinstance(entry, dict):
            yield {key: value for key, value in entry.items() if _is_value(key, value)}
        else:
            yield entry


def _read(path: Path, cwd: Path, seen: set[Path]) -> Iterator[Requirement]:
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    file = os.path.relpath(path, cwd)
    document = _load(path, file)
    sections = document if isinstance(document, dict) else {Kind.ROLES: document}
    # Helm and conda have files of this name too.
    if sections.keys().isdisjoint(Kind) and path.parent.name not in tuple(Kind):
        return
    if unknown := sorted(sections.keys() - set(Kind)):
        raise BackendError(f"{file} has the key “{unknown[0]}”. Use only roles and collections.")
    for entry in _entries(sections.get(Kind.ROLES), file, Kind.ROLES):
        if isinstance(entry, dict) and "include" in entry:
            places = (base / entry["include"] for base in (cwd, path.parent))
            if not (included := next(filter(os.path.isfile, places), None)):
                raise BackendError(f"{file} includes {entry['include']}, which doesn't exist.")
            yield from _read(included, cwd, seen)
        else:
            yield _role(entry, file, cwd)
    for entry in _entries(sections.get(Kind.COLLECTIONS), file, Kind.COLLECTIONS):
        yield _collection(entry, file, cwd)


def read(folders: Iterable[Path], cwd: Path) -> list[Requirement]:
    """Return what the files in these folders require. Of two with one name, the first counts."""
    seen = set[Path]()
    paths = (
        folder / inside / name
        for folder in folders
        for inside in ("", *Kind)
        for name in ("requirements.yml", "requirements.yaml")
    )
    found: dict[object, Requirement] = {}
    for path in filter(os.path.isfile, paths):
        for each in _read(path, cwd, seen):
            found.setdefault((each.kind, each.name or str(each.entry)), each)
    return list(found.values())
