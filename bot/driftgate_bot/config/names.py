"""One table's names for things in another."""

from collections.abc import Collection, Iterable

from driftgate_bot.config.mistakes import Mistake
from driftgate_core.text import suggestion


def spelled(word: str, names: Iterable[str]) -> str | None:
    return next((name for name in names if name.casefold() == word.casefold()), None)


def known(key: str, word: str, names: Collection[str], what: str) -> str:
    if name := spelled(word, names):
        return name
    raise Mistake(key, f"there is no {what} called “{word}”.{suggestion(word, names)}")
