"""Parsing a typed command into a verb's arguments."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from driftgate_core.commands import id_lists
from driftgate_core.commands.params import Param, Shape
from driftgate_core.commands.verbs import Verb
from driftgate_core.errors import Code, Refusal
from driftgate_core.text import clip, printable, suggestion

LONGEST_COMMAND = 4000
_STRAIGHT = str.maketrans({"“": '"', "”": '"', "„": '"', "‘": "'", "’": "'", "\ufeff": None})
# Quotes group only around whole words, so an apostrophe or a quoted key is left alone.
_WORD = re.compile(r"""(--[\w-]+=)?(["'`])(.*?)\2(?=\s|$)|(?:\["[^"]*"\]|\S)+""", re.S)
_OPTION = re.compile(r"(--|[—–]-?)([a-z][\w-]*)(?:=(.*))?", re.I | re.S)


@dataclass(frozen=True)
class Word:
    text: str
    quoted: bool = False


def split(command: str | Sequence[str]) -> list[Word]:
    if sum(map(len, command)) > LONGEST_COMMAND:
        raise Refusal(Code.USAGE, f"A command can have {LONGEST_COMMAND:,} characters at most.")
    if not isinstance(command, str):
        return [Word(printable(word.strip())) for word in command]
    text = printable(" ".join(command.translate(_STRAIGHT).split()))
    # A command pasted from a card may still be wrapped as code, or start with the bot's name.
    text = text.strip("`") if re.fullmatch(r"`+[^`]+`+", text) else text
    text = re.sub(r"^[/@]?driftgate\s+(?=\S)", "", text, flags=re.I)
    return [
        Word((found[1] or "") + found[3], quoted=not found[1]) if found[2] else Word(found[0])
        for found in _WORD.finditer(text)
    ]


def take(verb: Verb, given: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Return arguments that were given by name. None of their words is read as an option."""
    split([word for words in given.values() for word in words])
    args = {
        name: [word.text for word in split(words) if word.text] for name, words in given.items()
    }
    for param in verb.params:
        if param.required and not args.get(param.name):
            raise Refusal(Code.USAGE, f"{param.name} is missing.")
    return args


def _is_plain(word: Word) -> bool:
    """Whether it is neither an option nor quoted. A shell leaves only the spaces of its quotes."""
    return not (word.quoted or " " in word.text or _OPTION.fullmatch(word.text))


def _take_ids(verb: Verb, first: str, rest: list[Word], following: Sequence[Param]) -> list[str]:
    """Return the IDs that start with `first`, and remove the words of the others from `rest`."""
    plain = [first, *(word.text for word in takewhile(_is_plain, rest))]
    ids, used = id_lists.leading(plain)
    if not ids:
        return id_lists.in_text(first) or [first]
    has_text = following and following[0].shape is Shape.TEXT and plain[used:]
    # After “#41” or “F4”, a bare number is a word of the text, unless a comma makes it a list.
    before = plain[: used - 1]
    is_word = plain[used - 1].isdigit() and not "".join(before).endswith(",")
    if has_text and is_word and id_lists.are_marked_alike(before):
        ids, used = id_lists.leading(before)
    if has_text and used > 1 and not id_lists.are_marked_alike(ids):
        name, last = following[0].name, plain[used - 1]
        as_ids, as_text = (
            clip(" ".join([verb.name, *plain[:at], f"--{name}", *plain[at:]]), 200)
            for at in (used, used - 1)
        )
        raise Refusal(
            Code.AMBIGUOUS,
            f"Nothing was done, as “{last}” could be one to {verb.name} or the start of the "
            f"{name}. Say “{as_ids}” or “{as_text}”.",
        )
    del rest[: used - 1]
    return ids


def _answered(param: Param, answer: str) -> list[str]:
    if param.shape is Shape.IDS and (ids := id_lists.in_text(answer)):
        return ids
    return [part.text for part in split(answer if param.shape is Shape.WORDS else [answer])]


def bind(verb: Verb, words: Sequence[Word], answers: Mapping[str, str]) -> dict[str, list[str]]:
    """Match words to parameters.

    `answers` gives values by name, which are never read as options.
    """
    # Free text may be named too, which shows where it starts.
    options = {each.name: each for each in verb.params if each.option or each.shape is Shape.TEXT}
    positions = [each for each in verb.params if not each.option]
    args: dict[str, list[str]] = {}
    filling: Param | None = None

    def wrong(problem: str) -> Refusal:
        return Refusal(Code.USAGE, f"{problem} Usage: {verb.usage}")

    rest = list(words)
    while rest:
        word = rest.pop(0)
        value: str | None = word.text
        found = None if word.quoted else _OPTION.fullmatch(word.text)
        if found and (name := found[2].lower()) in options:
            if name in args:
                raise wrong(f"--{name} is given twice.")
            filling, value, args[name] = options[name], found[3], []
            positions = [each for each in positions if each is not filling]
            if filling.shape is Shape.FLAG:
                if value is not None:
                    raise wrong(f"--{name} takes no value.")
                filling = None
        elif found and found[1] == "--":
            hint = suggestion(f"--{name}", (f"--{each}" for each in options))
            raise wrong(f"{verb.name} has no option --{clip(name, 40)}.{hint}")
        if value is None:
            continue
        if filling is None:
            # In a thread the ID may be left out, and the words then belong to what follows it.
            if len(positions) > 1 and positions[0].name == "id" and not id_lists.in_text(value):
                positions.pop(0)
            if not positions and "id" in args and id_lists.in_word(value):
                raise wrong(f"Nothing was done: {verb.name} takes one number at a time.")
            if not positions:
                raise wrong(f"“{clip(value, 80)}” is one word too many.")
            filling = positions.pop(0)
        if filling.shape is Shape.IDS:
            args[filling.name], filling = _take_ids(verb, value, rest, positions), None
            continue
        args.setdefault(filling.name, []).append(value)
        if filling.shape is Shape.WORD:
            filling = None
    for param in verb.params:
        if answer := answers.get(param.name, "").strip():
            args[param.name] = _answered(param, answer)
        given_empty = args.get(param.name) == [] and param.shape is not Shape.FLAG
        if given_empty or (param.required and param.name not in args):
            raise wrong(f"{param.usage} is missing.")
    return args
