"""The lines in which two texts differ, with old and new secrets hidden.

Nothing marks an older or hand-typed secret. It is recognised only because it is in the position
where the new text has a secret.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from driftgate_adapters.backends._shared.hunks import hunks
from driftgate_core.redaction import HIDDEN, Redactor, is_readable

_WORD_AND_GAP = re.compile(r"([^\W_]++)([\W_]*+)")
_WORD = re.compile(r"\S++")
# How many characters before a secret are searched for its name.
_LOOK_BACK = 100


@dataclass(frozen=True)
class Line:
    # Counted from 1, in the old or the new text.
    number: int
    text: str
    is_new: bool


def _secret_contexts(line: str) -> Iterator[tuple[str, str, str]]:
    """Yield each secret's context: the word before it, the punctuation, and the next character."""
    for before, after in pairwise(line.split(HIDDEN)):
        for word, gap in _WORD_AND_GAP.findall(before[-_LOOK_BACK:])[-1:]:
            yield word, gap.rstrip(), after[:1]


class _SecretPositions:
    """The positions of the secrets in the new text, by the word that each follows."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._by_word = {word: rest for line in lines for word, *rest in _secret_contexts(line)}

    def words_in(self, line: str) -> set[str]:
        return {word for word, _ in _WORD_AND_GAP.findall(line)} & self._by_word.keys()

    def hide(self, line: str) -> str:
        kept, at = [], 0
        for found in _WORD_AND_GAP.finditer(line):
            if found.start() < at or found[1] not in self._by_word or not found[2]:
                continue
            punctuation, after = self._by_word[found[1]]
            if punctuation and not found[2].startswith(punctuation):
                continue
            start = found.end() - len(found[2].removeprefix(punctuation).lstrip())
            if start < len(line) and not line.startswith(HIDDEN, start):
                end = line.find(after, start + 1) if after else -1
                kept.append(line[at:start])
                at = end if end > 0 else len(line)
        return HIDDEN.join([*kept, line[at:]])


def _hide_unreadable_words(line: str) -> str:
    return _WORD.sub(lambda word: word[0] if is_readable(word[0]) else HIDDEN, line)


def old_value(old: str, new: str) -> str:
    """Return the redacted old value, hiding also what is where the new one has a secret."""
    hidden = _SecretPositions([new]).hide(old)
    if hidden.count(HIDDEN) >= new.count(HIDDEN):
        return hidden
    return _hide_unreadable_words(hidden) if " " in hidden else HIDDEN


def old_items(removed: Sequence[str], new: Sequence[str]) -> list[str]:
    """Return a list's redacted removed items, hiding also what an added secret may replace."""
    if sum(HIDDEN in item for item in removed) >= sum(HIDDEN in item for item in new):
        return list(removed)
    if set(new) == {HIDDEN}:
        return [HIDDEN] * len(removed)
    positions = _SecretPositions(new)
    return [_hide_unreadable_words(positions.hide(item)) for item in removed]


def between(old: str, new: str, redactor: Redactor, *, short_words: bool = False) -> Iterator[Line]:
    """Yield the differing lines, redacted.

    They are compared before redaction, so a change to only a secret shows too.
    """
    differing = list(hunks(old.splitlines(), new.splitlines()))
    before, after = (redactor.lines(each, short_words=short_words) for each in (old, new))
    positions = _SecretPositions(line for line in after if HIDDEN in line)
    replaced = {
        word
        for removed, _ in differing
        for at in removed
        for word in positions.words_in(before[at])
    }
    # If no old line has a new secret's name, the secret may have been renamed.
    renamed = any(
        HIDDEN in after[at]
        and replaced.isdisjoint(word for word, *_ in _secret_contexts(after[at]))
        for _, added in differing
        for at in added
    )
    for removed, added in differing:
        only_secrets = bool(added) and all(after[at].strip() == HIDDEN for at in added)
        for at in removed:
            text = HIDDEN if only_secrets else positions.hide(before[at])
            yield Line(at + 1, _hide_unreadable_words(text) if renamed else text, is_new=False)
        yield from (Line(at + 1, after[at], is_new=True) for at in added)
