"""Replacing the secrets in a text, and nothing around them."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from driftgate_core.digest import Digester
from driftgate_core.redaction import forms, recognition
from driftgate_core.redaction.fingerprints import Fingerprint, Fingerprints, label_hash
from driftgate_core.redaction.names import is_secret_name
from driftgate_core.redaction.values import HIDDEN, SHORT, Span
from driftgate_core.text import printable

_BASE64 = re.compile(r"(?<![A-Za-z\d+/])[A-Za-z\d+/]{16,}+={0,2}", re.ASCII)
_LINE_CONTENT = re.compile(r"\S(?:[^\n\r\v\f\x1c-\x1e\x85\u2028\u2029]*\S)?")
_WORD = re.compile(r"\w++")


class Redactor:
    """Hides the secrets that it has learnt, and those that a name or a format gives away."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._known: set[str] = set()
        # Those whose forms haven't been worked out yet.
        self._new: set[str] = set()
        self._forms: set[str] = set()
        # These are hidden only where they are the whole value.
        self._whole: set[str] = set()
        self._matcher: forms.Matcher | None = None
        self._others: Fingerprints | None = None
        self._spelled_out = ""
        for secret in secrets:
            self.learn(secret)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle without the matcher, which can't be sent to the process that reads large plans."""
        return {**vars(self), "_matcher": None}

    def learn(self, value: object) -> None:
        """Treat everything in a JSON value as a secret."""
        if isinstance(value, dict):
            for key, item in value.items():
                # A secret object's port or user name would otherwise blank out unrelated values.
                small = isinstance(item, str | int | float) and len(str(item)) < SHORT
                if not small or is_secret_name(key):
                    self.learn(item)
                elif isinstance(item, str) and item:
                    self._whole.add(item)
        elif isinstance(value, list):
            for item in value:
                self.learn(item)
        elif value is not None and not isinstance(value, bool):
            self._learn(str(value))

    def learn_named(self, value: object) -> None:
        """Learn whatever has a secret's name or format, anywhere in a JSON value."""
        self.learn(list(recognition.secrets_in(value)))

    def _learn(self, secret: str) -> None:
        if secret in self._known or not secret.strip():
            return
        self._known.add(secret)
        self._new.add(secret)

    def learn_all(self, other: "Redactor") -> None:
        self._known |= other._known
        self._new |= other._new
        self._forms |= other._forms
        self._whole |= other._whole
        self._matcher = None

    def without(self, is_left_out: Callable[[str], bool]) -> "Redactor":
        return Redactor(secret for secret in self._known if not is_left_out(secret))

    def has_copy_in(self, text: str) -> bool:
        """Whether a secret that it has learnt is there. Names and formats don't count."""
        matcher = self._built()
        return matcher is not None and any(matcher.spans(text))

    def fingerprint(self, digest: Digester) -> str:
        return digest(sorted(self._known))

    def for_others(self, digest: Digester) -> list[Fingerprint]:
        """Return fingerprints, so that a process with the key can hide secrets that it lacks."""
        self._built()
        return Fingerprints(digest).of(self._forms)

    def with_others(self, digest: Digester, known: Iterable[Fingerprint]) -> "Redactor":
        """Return a copy that also hides the secrets that other processes have published."""
        copy, matcher = Redactor(), self._built()
        copy.learn_all(self)
        copy._matcher, copy._others = matcher, Fingerprints(digest, known)
        return copy

    def stand_in(self, name: str, value: str) -> str:
        """Return a hash to match a hidden label by. Empty unless this came from `with_others`."""
        return label_hash(self._others.digest, name, value) if self._others else ""

    def keep_in_names(self, patterns: Iterable[str]) -> None:
        """Keep the words of these configured patterns unredacted in names, so that they match."""
        self._spelled_out = "\n".join(patterns)

    def reveals(self, text: str) -> bool:
        return bool(self._spans(text))

    def replace(self, text: str) -> str:
        return _replaced(text, self._spans(text))

    def text(self, text: str) -> str:
        """Return the text without its secrets, and safe to print."""
        return printable(self.replace(text))

    def name(self, name: str) -> str:
        """Redact an address or an attribute's path, which `ignore` is matched against."""
        spans = [
            span for span in self._spans(name) if name[span[0] : span[1]] not in self._spelled_out
        ]
        return printable(_replaced(name, spans))

    def lines(self, text: str, *, short_words: bool = False) -> list[str]:
        """Return the text's lines, redacted.

        A secret of several lines keeps its line count. With `short_words`, what is otherwise hidden
        only as a whole value is hidden as a word too.
        """
        spans = self._spans(text)
        if self._whole:
            for pattern in (_LINE_CONTENT, _WORD) if short_words else (_LINE_CONTENT,):
                spans += [
                    match.span() for match in pattern.finditer(text) if match[0] in self._whole
                ]
        by_line = [
            match.span() for span in _merged(spans) for match in _LINE_CONTENT.finditer(text, *span)
        ]
        return _replaced(text, by_line).splitlines()

    def tail(self, output: str, most: int) -> str:
        """Return the end of a program's output.

        All of it is redacted first, so that no name is cut off. Many megabytes take seconds.
        """
        return self.text(output).strip()[-most:]

    def _built(self) -> forms.Matcher | None:
        for secret in (new := set(self._new)):
            self._forms |= forms.encodings(secret) | forms.parts(secret)
            self._whole |= forms.whole_values(secret)
        if self._forms and (new or self._matcher is None):
            self._matcher = forms.Matcher(self._forms)
        self._new -= new
        return self._matcher

    def _spans(self, text: str) -> list[Span]:
        self._built()
        if text in self._whole:
            return [(0, len(text))]
        return [*self._in_clear(text), *self._in_base64(text)]

    def _in_clear(self, text: str) -> list[Span]:
        spans = recognition.spans(text)
        if self._matcher:
            spans += self._matcher.spans(text)
        return spans + self._others.spans(text) if self._others else spans

    def _in_base64(self, text: str) -> Iterator[Span]:
        for found in _BASE64.finditer(text):
            try:
                decoded = base64.b64decode(found[0] + "==").decode()
            except ValueError:
                continue
            if self._in_clear(decoded):
                yield found.span()


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _replaced(text: str, spans: Iterable[Span]) -> str:
    kept, at = [], 0
    for start, end in _merged(spans):
        kept.append(text[at:start])
        at = end
    return HIDDEN.join([*kept, text[at:]])
