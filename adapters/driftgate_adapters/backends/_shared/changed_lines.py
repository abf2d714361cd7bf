"""The lines in which two texts differ, without their secrets, new or old.

An older or hand-typed secret is one that nothing marks. It is known only by standing where the new
text has a secret.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from driftgate_adapters.backends._shared.hunks import hunks
from driftgate_core.redaction import HIDDEN, Redactor, is_readable

_WORD_AND_GAP = re.compile(r"([^\W_]++)([\W_]*+)")
_WORD = re.compile(r"\S++")
# Enough of what comes before a secret to hold its name.
_LOOK_BACK = 100


@dataclass(frozen=True)
class Line:
    # From 1, in the text that has it.
    number: int
    text: str
    is_new: bool


def _places(line: str) -> Iterator[tuple[str, str, str]]:
    """For each secret: the word before it, the signs between them, and the character after it."""
    for before, after in pairwise(line.split(HIDDEN)):
        for word, gap in _WORD_AND_GAP.findall(before[-_LOOK_BACK:])[-1:]:
            yield word, gap.rstrip(), after[:1]


class _Places:
    """Where the new text has secrets, by the word that each follows."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._by_word = {word: rest for line in lines for word, *rest in _places(line)}

    def are_in(self, line: str) -> set[str]:
        return {word for word, _ in _WORD_AND_GAP.findall(line)} & self._by_word.keys()

    def hide(self, line: str) -> str:
        kept, at = [], 0
        for found in _WORD_AND_GAP.finditer(line):
            if found.start() < at or found[1] not in self._by_word or not found[2]:
                continue
            signs, after = self._by_word[found[1]]
            if signs and not found[2].startswith(signs):
                continue
            start = found.end() - len(found[2].removeprefix(signs).lstrip())
            if start < len(line) and not line.startswith(HIDDEN, start):
                end = line.find(after, start + 1) if after else -1
                kept.append(line[at:start])
                at = end if end > 0 else len(line)
        return HIDDEN.join([*kept, line[at:]])


def _without_odd_words(line: str) -> str:
    return _WORD.sub(lambda word: word[0] if is_readable(word[0]) else HIDDEN, line)


def old_value(old: str, new: str) -> str:
    """A redacted value, also without what stands in the place of a secret in the new one."""
    hidden = _Places([new]).hide(old)
    if hidden.count(HIDDEN) >= new.count(HIDDEN):
        return hidden
    return _without_odd_words(hidden) if " " in hidden else HIDDEN


def old_items(gone: Sequence[str], new: Sequence[str]) -> list[str]:
    """The same for the redacted items that leave a list, given those that join it."""
    if sum(HIDDEN in item for item in gone) >= sum(HIDDEN in item for item in new):
        return list(gone)
    if set(new) == {HIDDEN}:
        return [HIDDEN] * len(gone)
    places = _Places(new)
    return [_without_odd_words(places.hide(item)) for item in gone]


def between(old: str, new: str, redactor: Redactor, *, short_words: bool = False) -> Iterator[Line]:
    """They are compared as they really are, so a change to only a secret shows too."""
    differing = list(hunks(old.splitlines(), new.splitlines()))
    before, after = (redactor.lines(each, short_words=short_words) for each in (old, new))
    places = _Places(line for line in after if HIDDEN in line)
    replaced = {word for gone, _ in differing for at in gone for word in places.are_in(before[at])}
    # A secret that has no old place of the same name may have had another name.
    renamed = any(
        HIDDEN in after[at] and replaced.isdisjoint(word for word, *_ in _places(after[at]))
        for _, come in differing
        for at in come
    )
    for gone, come in differing:
        only_secrets = bool(come) and all(after[at].strip() == HIDDEN for at in come)
        for at in gone:
            text = HIDDEN if only_secrets else places.hide(before[at])
            yield Line(at + 1, _without_odd_words(text) if renamed else text, is_new=False)
        yield from (Line(at + 1, after[at], is_new=True) for at in come)
