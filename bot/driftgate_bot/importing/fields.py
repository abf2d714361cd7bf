"""A mapping that remembers which keys were read, so that all the others can be reported."""

import re
from collections.abc import Iterator
from typing import Any

from driftgate_bot.importing.document import Invalid

LONGEST_LIST = 1000
_TRUE, _FALSE = ("true", "yes", "on"), ("false", "no", "off")
_NO_TEXT = re.compile("[\0\ud800-\udfff]")


class Fields:
    def __init__(self, content: Any, subject: str) -> None:
        if not isinstance(content, dict):
            raise Invalid(f"{subject or 'it'} must be a mapping of keys to values.")
        self.subject = subject
        self._content: dict[str, Any] = content
        self._unread = dict(content)
        self._spellings = {key.lower(): key for key in content}
        self._children: list[Fields] = []

    def path(self, key: str) -> str:
        return f"{self.subject}.{key}" if self.subject else key

    def _spelling(self, key: str) -> str:
        return key if key in self._content else self._spellings.get(key.lower(), key)

    def peek(self, key: str) -> Any:
        return self._content.get(self._spelling(key))

    def take(self, key: str) -> Any:
        self._unread.pop(self._spelling(key), None)
        return self.peek(key)

    def skip_rest(self) -> None:
        """Stop tracking the keys of something that has been reported as a whole."""
        self._unread.clear()
        self._children.clear()

    def _as_text(self, key: str, value: Any) -> str:
        if isinstance(value, dict | list) or value is None:
            raise Invalid(f"{self.path(key)} must be text. Put it in quotes.")
        if _NO_TEXT.search(str(value)):
            raise Invalid(f"{self.path(key)} has a character that no text can hold. Remove it.")
        return str(value)

    def verbatim(self, key: str) -> str | None:
        value = self.take(key)
        return None if value is None else self._as_text(key, value)

    def text(self, key: str) -> str | None:
        return (self.verbatim(key) or "").strip() or None

    def required(self, key: str) -> str:
        if (value := self.text(key)) is None:
            raise Invalid(f"{self.subject} has no {key}. Add one.")
        return value

    def number(self, key: str) -> int | None:
        value = self.text(key)
        if value is not None and not re.fullmatch(r"[0-9]{1,9}", value):
            raise Invalid(f"{self.path(key)} must be a whole number.")
        return None if value is None else int(value)

    def flag(self, key: str) -> bool | None:
        value = (self.text(key) or "").lower()
        if value and value not in _TRUE + _FALSE:
            raise Invalid(f"{self.path(key)} must be true or false.")
        return value in _TRUE if value else None

    def _list(self, key: str) -> list[Any]:
        items = self.take(key) or []
        if not isinstance(items, list):
            raise Invalid(f"{self.path(key)} must be a list. Start each entry with “- ”.")
        if len(items) > LONGEST_LIST:
            raise Invalid(f"{self.path(key)} has more than {LONGEST_LIST:,} entries.")
        return items

    def texts(self, key: str) -> list[str]:
        return [self._as_text(key, item).strip() for item in self._list(key)]

    def child(self, key: str) -> "Fields | None":
        if (content := self.take(key)) is None:
            return None
        self._children.append(Fields(content, self.path(key)))
        return self._children[-1]

    def children(self, key: str) -> "list[Fields]":
        found = [
            Fields(item, f"{self.path(key)}[{index}]")
            for index, item in enumerate(self._list(key))
            if item is not None
        ]
        self._children += found
        return found

    def unread(self) -> Iterator[tuple[str, str]]:
        """Yield the path and the name of each key that nothing has read, at any depth."""
        yield from ((self.path(key), key) for key in self._unread)
        for child in self._children:
            yield from child.unread()
