"""The forms that a known secret takes when it is copied, and finding them all in one pass."""

import base64
import hashlib
import html
import json
import re
from collections.abc import Collection, Iterator
from urllib.parse import quote, quote_plus, unquote

from ahocorasick_rs import AhoCorasick, Implementation

from driftgate_core.redaction.names import is_named_secret
from driftgate_core.redaction.recognition import secrets_in
from driftgate_core.redaction.values import SHORT, Span, is_everyday, is_readable
from driftgate_core.steps import LockSharing

_LOCK_SHARING = LockSharing()
_JSON_FIELD = re.compile(r'"([^"\\\n]{0,100}+)"\s*+:\s*+"((?:[^"\\]|\\.)*+)"')
_SPACE_OR_SIGN = re.compile(r"[\s=\[<{]")


def encodings(secret: str) -> set[str]:
    raw, escaped = secret.encode(errors="replace"), html.escape(secret)
    found = {
        secret.strip(),
        json.dumps(secret)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
        quote(raw, ""),
        quote(raw),
        quote_plus(raw),
        secret.replace("'", "'\"'\"'"),
        escaped,
        escaped.replace("&#x27;", "&#39;").replace("&quot;", "&#34;"),
        base64.b64encode(raw).decode(),
    }
    if len(raw) >= SHORT:
        # What it looks like inside longer base64, at each of the three alignments.
        for rest in (raw, raw[1:], raw[2:]):
            core = base64.b64encode(rest[: len(rest) // 3 * 3]).decode()
            found.update([core] if len(core) >= SHORT else [])
    return found


def _lines(secret: str) -> list[str]:
    lines = [line.strip() for line in secret.strip().splitlines()]
    return [line for line in lines if len(line) >= SHORT] if len(lines) > 1 else []


def _could_be_anywhere(line: str) -> bool:
    """Whether the line is common in any file, as `enabled: true` or `[client]` is."""
    return is_everyday(line) or bool(_SPACE_OR_SIGN.search(line) and is_readable(line))


def parts(secret: str) -> set[str]:
    """Return the lines and fields of a secret, since tools often print those separately."""
    found = {line for line in _lines(secret) if not _could_be_anywhere(line)}
    if secret.lstrip().startswith(("{", "[")):
        fields = _JSON_FIELD.findall(secret)
        found.update(
            value
            for name, value in fields
            if is_named_secret(name, value) or not is_everyday(value)
        )
    for inner in secrets_in(secret):
        found |= {inner, unquote(inner)}
    return {part for part in found if len(part) >= SHORT}


def whole_values(secret: str) -> set[str]:
    """Return the forms that are hidden only as a whole value or line: hashes and ordinary lines."""
    found = set(filter(_could_be_anywhere, _lines(secret)))
    for name in ("md5", "sha1", "sha256", "sha512"):
        hashed = hashlib.new(name, secret.encode(errors="replace"), usedforsecurity=False).digest()
        found |= {hashed.hex(), base64.b64encode(hashed).decode()}
    return found


def counts_at(text: str, start: int, end: int) -> bool:
    """Whether a form that is there is the secret. A short or everyday one must stand alone."""
    if end - start >= SHORT and not is_everyday(text[start:end]):
        return True
    return not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum())


def encodable(text: str) -> str:
    """Return text of the same length, with unpaired surrogates replaced."""
    return text if text.isascii() else text.encode(errors="replace").decode()


class Matcher:
    def __init__(self, forms: Collection[str]) -> None:
        # The other implementations search a little faster, and take far longer to build.
        self._automaton = AhoCorasick(
            map(encodable, forms),
            store_patterns=False,
            implementation=Implementation.NoncontiguousNFA,
        )

    def spans(self, text: str) -> Iterator[Span]:
        _LOCK_SHARING.before_call()
        found = self._automaton.find_matches_as_indexes(encodable(text), overlapping=True)
        return ((start, end) for _, start, end in found if counts_at(text, start, end))
