"""The installed roles and collections that are kept between runs.

Each install is a folder named after its content, and is never changed. So a playbook can run from
one while another process installs the next.
"""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path

from driftgate_adapters import locks
from driftgate_adapters.backends._shared.inputs import content
from driftgate_adapters.backends._shared.inputs.tree import File
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.files import sha256

_KEEP_REPLACED = timedelta(days=1)
_KEEP_UNUSED = timedelta(days=30)


def short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def _files(top: Path) -> Iterator[Path]:
    """Yield the files under a folder, and the links, which aren't followed."""
    for folder, inside, names in os.walk(top):
        inside[:] = sorted(set(inside) - {"__pycache__", ".git"})
        yield from (Path(folder, name) for name in sorted(names))
        yield from (path for name in inside if (path := Path(folder, name)).is_symlink())


def hash_of(top: Path) -> str:
    """Return a hash of a file, or of a folder's names, contents and executable bits."""

    def facts(path: Path) -> object:
        if path.is_symlink():
            return str(path.readlink())
        return path.is_file() and (sha256(path), os.access(path, os.X_OK))

    if top.is_file():
        return sha256(top)
    return short_hash([(str(path.relative_to(top)), facts(path)) for path in _files(top)])


def root_of(provisions: Provisions) -> Path:
    return provisions.cache.resolve() / "galaxy"


def contents(installs: Iterable[Path]) -> dict[str, File]:
    """Return what a digest covers of these installs: one entry for each role and collection."""
    found = {}
    for install in installs:
        collections = install / "ansible_collections"
        is_roles = not collections.is_dir()
        for folder in install.iterdir() if is_roles else collections.glob("*/*"):
            # A large collection has a module for every cloud, so only its own description counts.
            files = _files(folder) if is_roles else folder.glob("MANIFEST.json")
            read = (content.read(str(path), path.stat()) for path in files if path.is_file())
            clouds = tuple(sorted({cloud for each in read for cloud in each.clouds}))
            name = "role " if is_roles else f"collection {folder.parent.name}."
            found[name + folder.name] = File(
                str(folder), content.Content(hash_of(folder), is_script=True, clouds=clouds)
            )
    return found


@dataclass(frozen=True)
class Record:
    """The last install of one list of requirements."""

    install: str
    # A hash of what the sources had at the time.
    sources: str
    installed_at: float


def _is_older(path: Path, age: timedelta) -> bool:
    return time.time() - path.stat().st_mtime > age.total_seconds()


class Cache:
    """One target's installs. Hold `lock` to add one."""

    def __init__(self, provisions: Provisions) -> None:
        self.folder = root_of(provisions) / short_hash(provisions.digest.target)

    def lock(self) -> AbstractAsyncContextManager[None]:
        return locks.held(self.folder.with_suffix(".lock"), retry=0.1)

    def last(self, key: str) -> Record | None:
        """Return the last install of these requirements, unless it is gone or was changed."""
        path = self.folder / f"{key}.json"
        try:
            record = Record(**json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError):
            return None
        if hash_of(self.folder / record.install) != record.install:
            return None
        for used in (self.folder, path, self.folder / record.install):
            os.utime(used)
        return record

    def staging(self) -> Path:
        """Return an empty folder to install into. A killed install may have left the last one."""
        folder = self.folder / "staging"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(0o700, parents=True)
        return folder

    def keep(self, key: str, staging: Path, sources: str) -> Record:
        record = Record(hash_of(staging), sources, time.time())
        install = self.folder / record.install
        if install.is_dir() and hash_of(install) == record.install:
            shutil.rmtree(staging)
        else:
            shutil.rmtree(install, ignore_errors=True)
            staging.rename(install)
        os.utime(install)
        (self.folder / f"{key}.json").write_text(json.dumps(asdict(record)), encoding="utf-8")
        self._prune()
        return record

    def _prune(self) -> None:
        current = ""
        for path in self.folder.glob("*.json"):
            if _is_older(path, _KEEP_UNUSED):
                path.unlink()
            else:
                current += path.read_text(encoding="utf-8", errors="replace")
        for path in self.folder.iterdir():
            if path.is_dir() and path.name not in current and _is_older(path, _KEEP_REPLACED):
                shutil.rmtree(path)
        # These are of targets that were renamed or removed.
        for lock in self.folder.parent.glob("*.lock"):
            other = lock.with_suffix("")
            with ExitStack() as stack:
                if locks.take(lock, stack) and other.is_dir() and _is_older(other, _KEEP_UNUSED):
                    shutil.rmtree(other)
