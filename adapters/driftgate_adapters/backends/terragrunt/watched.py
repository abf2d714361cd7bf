"""The paths in the repository that a unit read when it was last planned.

A push names only files, and only Terragrunt can say which of them a unit includes.
"""

import hashlib
import json
from pathlib import Path

from driftgate_adapters.backends._shared.settings import Provisions

_EVERYTHING = "."


def cache_of(provisions: Provisions) -> Path:
    name = hashlib.sha256(provisions.digest.target.encode()).hexdigest()[:16]
    return provisions.cache / "terragrunt" / name


def _file(provisions: Provisions) -> Path:
    return cache_of(provisions) / "watched.json"


def forget(provisions: Provisions) -> None:
    _file(provisions).unlink(missing_ok=True)


def remember(provisions: Provisions, repository: Path, paths: list[Path]) -> None:
    inside = (path for path in paths if path.is_relative_to(repository))
    names = sorted({path.relative_to(repository).as_posix() for path in inside})
    _file(provisions).write_text(json.dumps(names), encoding="utf-8")


def recall(provisions: Provisions) -> list[str]:
    try:
        return list(json.loads(_file(provisions).read_bytes()))
    except (OSError, ValueError):
        return [_EVERYTHING]
