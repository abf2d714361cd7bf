"""How deep a document from outside may go. What reads one afterwards is free to recurse."""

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
    """`unpack` gives the document that a string holds, whose levels then count too."""
    level = [value]
    for _ in range(DEEPEST + 1):
        if unpack:
            level = [unpack(it) if isinstance(it, str) else it for it in level]
        owners = [it for it in level if isinstance(it, dict | list)]
        if not owners:
            return
        level = [item for it in owners for item in (it.values() if isinstance(it, dict) else it)]
    raise TooDeep(what)


def load_json(data: str | bytes, what: str) -> Any:
    """What isn't JSON is a ValueError, for the caller to put into its own words."""
    try:
        value = json.loads(data)
    except RecursionError:
        raise TooDeep(what) from None
    require_shallow(value, what)
    return value
