"""Looks up a name that one table uses for an entry of another, ignoring case."""

from collections.abc import Collection, Iterable

from driftgate_bot.config.errors import ConfigError
from driftgate_core.text import suggestion


def find_name(word: str, names: Iterable[str]) -> str | None:
    return next((name for name in names if name.casefold() == word.casefold()), None)


def require_name(key: str, word: str, names: Collection[str], what: str) -> str:
    if name := find_name(word, names):
        return name
    raise ConfigError(key, f"there is no {what} called “{word}”.{suggestion(word, names)}")
