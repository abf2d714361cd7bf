"""Finding the secrets that nothing has marked, by their names and their formats."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from driftgate_core.redaction.names import is_named_secret, name_of
from driftgate_core.redaction.values import SHORT, Span, is_everyday


def spans(text: str) -> list[Span]:
    # Their patterns are slow to compile, and most commands redact nothing.
    from driftgate_core.redaction import assignments, formats

    return [*formats.spans(text), *assignments.spans(text)]


def after_flags(words: Sequence[object]) -> Iterator[int]:
    """Yield the index of each argument that follows a flag named like a secret."""
    for index, (flag, value) in enumerate(pairwise(words), 1):
        is_flag = isinstance(flag, str) and flag.startswith("-") and "=" not in flag
        if is_flag and not str(value).startswith("-") and is_named_secret(str(flag), value):
            yield index


def secrets_in(value: object) -> Iterator[str]:
    """Yield the secrets anywhere in a JSON value that are worth searching for in other text.

    A short or everyday word inside a text isn't. It is still hidden where it follows its name.
    """
    if isinstance(value, dict):
        for key, item in value.items():
            named = is_named_secret(name_of(value, key), item)
            yield from [str(item)] if named else secrets_in(item)
    elif isinstance(value, list):
        yield from _distinctive(str(value[index]) for index in after_flags(value))
        for item in value:
            yield from secrets_in(item)
    elif isinstance(value, str) and len(value) > SHORT:
        yield from _distinctive(value[start:end] for start, end in spans(value))


def _distinctive(found: Iterator[str]) -> Iterator[str]:
    return (each for each in found if len(each) >= SHORT and not is_everyday(each))
