"""Decides which of the values that an import reads may be written down."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from driftgate_core.redaction import SHORT, Redactor, is_everyday, is_readable, secrets_in
from driftgate_core.redaction.names import Naming, is_named_secret, is_secret_name, naming
from driftgate_core.redaction.values import looks_generated

# A random string of this length is taken for a key, whatever it is called.
_KEY_LENGTH = 20
# A commit or a checksum.
_DIGEST = re.compile(r"\b([0-9a-f]{40}|[0-9a-f]{64})\b")
_SWITCH = re.compile(r"|true|false|yes|no|on|off|0|1", re.I)
_COMMON_VALUE = re.compile(r"\d{1,5}|v?\d{1,3}(\.\d{1,3}){1,3}|production|staging|development")
_COMMON_NAME = re.compile(r"(^|_)(ENV|ENVIRONMENT|LEVEL|VERSION|REGION|MODULE|TZ|LANG|LOCALE)$")
_CODE_NAME = re.compile(r"(^|_)(PIN|CODE|OTP)$")
_ADDRESS = re.compile(r"([a-z][a-z+]*)://(?:(.*)@)?([^?#]*)(.*)", re.I | re.S)


def _is_secret(name: str, value: str) -> bool:
    if _SWITCH.fullmatch(value):
        return False
    return (
        is_secret_name(name) or is_named_secret(name, value) or looks_generated(value, _KEY_LENGTH)
    )


def _is_plainly_public(name: str, value: str) -> bool:
    if _SWITCH.fullmatch(value):
        return True
    if naming(name) is not Naming.NOTHING or _CODE_NAME.search(name.upper()):
        return False
    if _COMMON_NAME.search(name.upper()):
        return is_readable(value)
    return _COMMON_VALUE.fullmatch(value) is not None


def _variables(content: Any) -> Iterator[tuple[str, str]]:
    if isinstance(content, dict):
        entry = {key.lower(): item for key, item in content.items()}
        name, value = entry.get("key"), entry.get("value")
        if isinstance(name, str) and isinstance(value, str):
            yield name, value
        content = list(content.values())
    if isinstance(content, list):
        for item in content:
            yield from _variables(item)


def without_credentials(repository: str) -> str:
    """Return a repository's address without a password, token or query."""
    if not (found := _ADDRESS.fullmatch(repository)):
        return repository
    scheme, login, place, _ = found.groups()
    # Over HTTP, the user's name is often the token.
    user = login.partition(":")[0] if login and "ssh" in scheme.lower() else ""
    return f"{scheme}://{user}@{place}" if user else f"{scheme}://{place}"


class Secrecy:
    """Knows a document's secrets, so that a copy under a harmless name is recognized too.

    A blueprint was written to be committed. A `live` workspace's values weren't, so they are
    secret unless they plainly aren't.
    """

    def __init__(self, document: Any, live: bool = False, known: Iterable[str] = ()) -> None:
        self.live = live
        found = {*known, *secrets_in(document)} | {
            value
            for name, value in _variables(document)
            if _is_secret(name, value) or (live and looks_generated(value))
        }
        # A password such as “postgres” would hide every command that has the word.
        self._redactor = Redactor(
            each for each in found if len(each) >= SHORT and not is_everyday(each)
        )

    def is_in(self, text: str) -> bool:
        return self._redactor.reveals(text) or looks_generated(_DIGEST.sub("", text), _KEY_LENGTH)

    def hides(self, name: str, value: str) -> bool:
        if self.live and not _is_plainly_public(name, value):
            return True
        return _is_secret(name, value) or self.is_in(value)

    def redacted(self, text: str) -> str:
        return self._redactor.replace(text)
