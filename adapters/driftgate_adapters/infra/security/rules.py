"""The form of a security rule, and holding two states of a resource against the rules."""

import itertools
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StrictBool

from driftgate_adapters.infra.diff import as_document, is_empty
from driftgate_adapters.settings import OneOrMore, Table, Text
from driftgate_core.text import clip, one_line

_Texts = Annotated[tuple[Text, ...], OneOrMore]
_Scalar = StrictBool | int | str
_Values = Annotated[
    tuple[_Scalar, ...],
    BeforeValidator(
        lambda it: it if isinstance(it, list) else [it],
        json_schema_input_type=_Scalar | list[_Scalar],
    ),
]
_MOST_COMBINATIONS = 10_000
_MOST_SHOWN = 3


class RuleSettings(Table):
    says: Annotated[Text, Field(max_length=120)]
    types: _Texts
    at: _Texts = (".",)
    where: dict[Text, _Values] = {}
    unless: dict[Text, _Values] = {}
    show: _Texts = ()
    of: Text | None = None
    protects: StrictBool = False


def _values(value: Any, steps: Sequence[str]) -> Iterator[Any]:
    """Lists, and JSON in a string, are looked into wherever they are met."""
    value = as_document(value) or value
    if isinstance(value, list):
        yield from (found for item in value for found in _values(item, steps))
    elif not steps:
        yield from () if is_empty(value) else [value]
    elif isinstance(value, dict):
        first, *rest = steps
        if first == "**":
            yield from _values(value, rest)
            yield from (found for item in value.values() for found in _values(item, steps))
        else:
            keys = [key for key in value if first in ("*", key)]
            yield from (found for key in keys for found in _values(value[key], rest))


def _at(value: Any, path: str) -> list[Any]:
    """A `|` parts paths of which any will do."""
    ways = (filter(None, each.strip().split(".")) for each in path.split("|"))
    return [found for way in ways for found in _values(value, list(way))]


def _word(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _is_any(element: Any, path: str, patterns: Iterable[object]) -> bool:
    found = [_word(each).lower() for each in _at(element, path)]
    return any(fnmatchcase(it, _word(pattern).lower()) for it in found for pattern in patterns)


@dataclass(frozen=True)
class Match:
    says: str
    owner: str
    details: tuple[str, ...]

    def covers(self, other: "Match") -> bool:
        """Narrowing a wildcard grants nothing new."""
        alike = (self.says, self.owner, len(self.details)) == (
            other.says,
            other.owner,
            len(other.details),
        )
        return alike and all(
            a in ("*", b) for a, b in zip(self.details, other.details, strict=True)
        )


def _matches(rule: RuleSettings, state: Any) -> Iterator[Match]:
    owner = _word(_at(state, rule.of)) if rule.of else ""
    for element in (each for path in rule.at for each in _at(state, path)):
        if any(_is_any(element, *pair) for pair in rule.unless.items()):
            continue
        if not all(_is_any(element, *pair) for pair in rule.where.items()):
            continue
        columns = []
        for path in rule.show:
            # Of a list that it tests, only the items that matched are the trouble.
            wanted = rule.where.get(path, ["*"])
            found = (it for it in _at(element, path) if _is_any(it, "", wanted))
            columns.append([_word(it) for it in found] or [""])
        combinations = itertools.islice(itertools.product(*columns), _MOST_COMBINATIONS)
        yield from (Match(rule.says, owner, details) for details in combinations)


@dataclass(frozen=True)
class Rules:
    # By name. None turns a shipped rule off.
    own: Mapping[str, RuleSettings | None] = field(default_factory=dict)

    @cached_property
    def _all(self) -> list[RuleSettings]:
        rules = shipped() | dict(self.own)
        return [each for each in rules.values() if each]

    def _for(self, kind: str) -> list[RuleSettings]:
        return [it for it in self._all if any(fnmatchcase(kind, each) for each in it.types)]

    def declared(self, resources: Iterable[tuple[str, Any]]) -> set[Match]:
        """What these grant to others, as a rule of its own does to its security group."""
        pairs = ((rule, state) for kind, state in resources for rule in self._for(kind) if rule.of)
        return {match for rule, state in pairs for match in _matches(rule, state)}

    def weakened(
        self,
        kind: str,
        old: Any,
        new: Any,
        hide: Callable[[str], str],
        declared: Iterable[Match] = (),
    ) -> tuple[str, ...]:
        """What going from one state to the other gives up. None is a resource that isn't there."""
        found: dict[str, list[str]] = {}
        for rule in self._for(kind):
            had, has = list(_matches(rule, old)), list(_matches(rule, new))
            if rule.protects:
                # What has gone altogether needs no protection, unless it was the protection.
                is_itself = not rule.where and rule.at == (".",)
                news = had if had and not has and (new is not None or is_itself) else []
            else:
                known = {*had, *declared} if has else set()
                wide = [each for each in known if "*" in each.details]
                news = [
                    it
                    for it in has
                    if it not in known and not any(each.covers(it) for each in wide)
                ]
            for match in news:
                found.setdefault(rule.says, []).append(" ".join(filter(None, match.details)))
        return tuple(one_line(hide(_said(says, details))) for says, details in found.items())


def _said(says: str, details: Iterable[str]) -> str:
    listed = [clip(each, 80) for each in dict.fromkeys(details) if each]
    rest = f"; {len(listed) - _MOST_SHOWN:,} more" * (len(listed) > _MOST_SHOWN)
    return says + f" ({'; '.join(listed[:_MOST_SHOWN])}{rest})" * bool(listed)


def shipped() -> dict[str, RuleSettings | None]:
    tables = tomllib.loads(Path(__file__).with_name("rules.toml").read_text(encoding="utf-8"))
    return {name: RuleSettings.model_validate(each) for name, each in tables["security"].items()}
