"""Limits how deeply an outside document is nested, so that later code can recurse safely."""

import json
from collections.abc import Callable
from typing import Any

from driftgate_core.errors import BackendError

DEEPEST = 100


class TooDeep(BackendError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} is nested more than {DEEPEST} levels deep, which is the most that driftgate "
            "reads. Flatten its deepest value."
        )


def require_shallow(value: Any, what: str, unpack: Callable[[str], Any] | None = None) -> None:
    """Refuse a value that is too deep. `unpack` parses a string, whose levels then count too."""
    level = [value]
    for _ in range(DEEPEST + 1):
        if unpack:
            level = [unpack(item) if isinstance(item, str) else item for item in level]
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [
            item
            for container in containers
            for item in (container.values() if isinstance(container, dict) else container)
        ]
    raise TooDeep(what)


def load_json(data: str | bytes, what: str) -> Any:
    """Parse JSON of limited depth. Invalid JSON raises ValueError, for the caller to explain."""
    try:
        value = json.loads(data)
    except RecursionError:
        raise TooDeep(what) from None
    require_shallow(value, what)
    return value
