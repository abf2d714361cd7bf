"""Other words that people use for the verbs. None of them approves anything."""

from collections.abc import Sequence
from enum import Enum, auto

from driftgate_core.errors import Code, Refusal
from driftgate_core.text import as_id, is_duration


class Intent(Enum):
    """What a word asks for, where the verb depends on what it is said about."""

    UNDO = auto()
    STOP = auto()
    RETRY = auto()
    SILENCE = auto()
    CLOSE = auto()
    APPROVE = auto()


# These always mean the verb.
_SAME_AS = {
    "decline": "reject deny refuse",
    "take": "ack acknowledge claim",
    "assign": "reassign",
    "note": "comment",
    "handover": "handoff hand-over hand-off",
    "unmute": "unsilence unsnooze",
    "unfreeze": "thaw",
    "scan": "rescan",
    "history": "log",
}
# For each intent: the verb that is nearest to it, and its words.
_INTENTS = {
    Intent.UNDO: ("revert", "undo rollback roll-back backout back-out"),
    Intent.STOP: ("cancel", "stop abort halt kill withdraw"),
    Intent.RETRY: ("fix", "retry rerun re-run redo try-again"),
    Intent.SILENCE: ("snooze", "silence suppress ignore shush"),
    Intent.CLOSE: ("dismiss", "close resolve"),
    Intent.APPROVE: ("approve", "lgtm ok okay yes go go-ahead ship ship-it apply confirm +1"),
}
_INTENT_OF = {word: intent for intent, (_, words) in _INTENTS.items() for word in words.split()}
# The verb that each word leads to, as `help` explains it.
NEAREST_VERB = {
    word: verb for verb, words in (*_SAME_AS.items(), *_INTENTS.values()) for word in words.split()
}


class Unclear(Refusal):
    """A word that could mean several commands, or one that must be typed out."""

    def __init__(self, word: str, intent: Intent, about: str) -> None:
        super().__init__(Code.UNKNOWN_VERB, f"Nothing was done. See “help {NEAREST_VERB[word]}”.")
        self.intent, self.about = intent, about


def plain(word: str) -> str:
    """Return a command's first word as the verbs are spelled."""
    return word.casefold().replace("_", "-").replace("–", "-").rstrip(".?!")


def starts_a_command(words: Sequence[str]) -> bool:
    return _leading(words)[0] in NEAREST_VERB


def _leading(words: Sequence[str]) -> tuple[str, int]:
    """Return the word or pair of words that a command starts with, and how many words that is."""
    pair = plain("-".join(words[:2]))
    return (pair, 2) if words[1:] and pair in NEAREST_VERB else (plain(words[0]), 1)


def read(words: Sequence[str]) -> tuple[str, int]:
    """Return the verb that a command starts with, and how many words spell it.

    Raises `Unclear` where a guess could do something that wasn't meant.
    """
    # In its thread, the words on the button are a whole answer.
    if [plain(word) for word in words[:2]] == ["keep", "it"]:
        return "answer", 0
    word, length = _leading(words)
    if word not in NEAREST_VERB:
        return words[0], 1
    intent, rest = _INTENT_OF.get(word), words[length:]
    if intent and "--help" not in rest and not _is_clear(intent, rest):
        raise Unclear(word, intent, rest[0] if rest else "")
    return NEAREST_VERB[word], length


def _is_clear(intent: Intent, rest: Sequence[str]) -> bool:
    if intent in (Intent.UNDO, Intent.STOP):
        return bool(rest) and as_id(rest[0]) is not None
    return intent is Intent.SILENCE and any(map(is_duration, rest[1:]))
