"""Putting together one patch from a candidate for each address."""

import difflib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from driftgate_adapters.backends.terraform.tracing.code import Code
from driftgate_adapters.editing.text import CannotRewrite
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Action
from driftgate_core.redaction import Redactor
from driftgate_core.text import one_line, some


@dataclass(frozen=True)
class Candidate:
    code: Code
    # What is done to the code, and what that does to the state.
    summary: str
    # The changes that a plan of the patched code is meant to have, such as an import.
    expected: Mapping[str, Action] = field(default_factory=dict)
    # Whether it seems to change other resources too.
    is_doubtful: bool = False


# Gives the candidates for one address, best first, or raises `CannotRewrite`.
Drafter = Callable[[Code], Iterator[Candidate]]


def both(first: Drafter, second: Drafter) -> Drafter:
    def draft(code: Code) -> Iterator[Candidate]:
        for one in first(code):
            for other in second(one.code):
                summary = f"{one.summary} It also {other.summary}"
                expected = {**one.expected, **other.expected}
                yield Candidate(other.code, summary, expected, one.is_doubtful or other.is_doubtful)

    return draft


def where_edited(old: Code, new: Code) -> str:
    """Return the file and line of each place where the new code differs."""
    found = []
    for path in new.edited:
        before, after = old.file(path).node, new.file(path).node
        lines = difflib.SequenceMatcher(None, before.source.split("\n"), after.source.split("\n"))
        changed = (start for kind, _, _, start, _ in lines.get_opcodes() if kind != "equal")
        found += [f"{after.name}:{start + 1}" for start in changed]
    return some(found, 3) if found else "the same edit"


def rewrite(
    code: Code,
    drafters: Mapping[str, Drafter],
    redactor: Redactor,
    left: Mapping[str, str] | None = None,
) -> Rewrite:
    """Return the rewrite with each address's best candidate. Its `redraft` gives the others."""
    return _draft(code, drafters, redactor, left or {}, dict.fromkeys(drafters, 0))


def _draft(
    base: Code,
    drafters: Mapping[str, Drafter],
    redactor: Redactor,
    left: Mapping[str, str],
    choices: Mapping[str, int],
) -> Rewrite:
    code, done, refused, expected = base, {}, dict(left), dict[str, Action]()
    places, doubtful = {}, set()
    for address, skipped in choices.items():
        try:
            candidate = next(islice(drafters[address](code), skipped, None), None)
            if candidate is None or not candidate.code.edited:
                raise CannotRewrite("no edit to the code gives it these values")
        except CannotRewrite as error:
            refused[address] = one_line(redactor.text(str(error)))
            continue
        places[address] = where_edited(code, candidate.code)
        code, done[address] = candidate.code, candidate.summary
        expected |= candidate.expected
        if candidate.is_doubtful:
            doubtful.add(address)
    redraft = partial(_draft, base, drafters, redactor, left)
    return Rewrite(code.edited, done, refused, redactor, expected, places, doubtful, redraft)
