"""The form of a security rule, and checking two states of a resource against the rules."""

import itertools
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache, cached_property
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StrictBool

from driftgate_adapters.backends._shared.diff import as_document, is_empty
from driftgate_adapters.settings import OneOrMore, Table, Text
from driftgate_core.text import clip, one_line

_Texts = Annotated[tuple[Text, ...], OneOrMore]
_Scalar = StrictBool | int | str
_Values = Annotated[
    tuple[_Scalar, ...],
    BeforeValidator(
        lambda value: value if isinstance(value, list) else [value],
        json_schema_input_type=_Scalar | list[_Scalar],
    ),
]
# Takes the secrets out of a text.
Hide = Callable[[str], str]
_MOST_COMBINATIONS = 10_000
_MOST_SHOWN = 3
_WILDCARDS = frozenset("*?[")


class RuleSettings(Table):
    says: Annotated[Text, Field(max_length=120)]
    types: _Texts
    at: _Texts = (".",)
    where: dict[Text, _Values] = {}
    unless: dict[Text, _Values] = {}
    show: _Texts = ()
    of: Text | None = None
    protects: StrictBool = False
    switches: _Texts = ()
    covered_by: _Texts = ()
    never_default: StrictBool = False


def _items(value: Any) -> list[Any]:
    """Return the value, or else what is in it if it is a list or a JSON string."""
    if isinstance(value, str):
        value = as_document(value) or value
    if isinstance(value, list):
        return [found for item in value for found in _items(item)]
    return [value]


def _mappings_in(values: Iterable[Any]) -> list[dict[str, Any]]:
    """Return the mappings among the values and at any depth inside them, outermost first."""
    found = []
    for value in values:
        if isinstance(value, dict):
            found.append(value)
            found += _mappings_in(each for item in value.values() for each in _items(item))
    return found


def _step(values: list[Any], step: str) -> list[Any]:
    if step == "**":
        return _mappings_in(values)
    mappings = [value for value in values if isinstance(value, dict)]
    if _WILDCARDS.isdisjoint(step):
        found = [mapping[step] for mapping in mappings if step in mapping]
    else:
        found = [item for each in mappings for key, item in each.items() if fnmatchcase(key, step)]
    return _items(found)


def _at(value: Any, path: str) -> list[Any]:
    """Return the values at a path. A `|` separates alternative paths."""
    found: list[Any] = []
    for alternative in path.split("|"):
        values = _items(value)
        for step in filter(None, alternative.strip().split(".")):
            values = _step(values, step)
        found += (each for each in values if not is_empty(each))
    return found


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _is_any(element: Any, path: str, patterns: Iterable[object]) -> bool:
    found = [_as_text(each).lower() for each in _at(element, path)]
    return any(
        fnmatchcase(word, _as_text(pattern).lower()) for word in found for pattern in patterns
    )


def _includes(wide: str, narrow: str) -> bool:
    if "*" in wide:
        return fnmatchcase(narrow, wide.replace("[", "[[]"))
    try:
        outer, inner = ip_network(wide, strict=False), ip_network(narrow, strict=False)
    except ValueError:
        return wide == narrow
    if outer.prefixlen == 0 and inner.prefixlen > 0:
        return True
    return inner[0] in outer and inner[-1] in outer


@dataclass(frozen=True)
class Match:
    says: str
    owner: str
    details: tuple[str, ...]

    def covers(self, other: "Match") -> bool:
        """Whether this match includes the other, as a wildcard or a wider address range does."""
        alike = (self.says, self.owner, len(self.details)) == (
            other.says,
            other.owner,
            len(other.details),
        )
        return alike and all(map(_includes, self.details, other.details))


def _matches(rule: RuleSettings, state: Any) -> Iterator[Match]:
    owner = _as_text(_at(state, rule.of)) if rule.of else ""
    if rule.switches:
        yield from (
            Match(rule.says, owner, (switch.rpartition("**.")[2],))
            for switch in rule.switches
            if _is_any(state, switch, [True])
        )
        return
    for element in (each for path in rule.at for each in _at(state, path)):
        if any(_is_any(element, *pair) for pair in rule.unless.items()):
            continue
        if not all(_is_any(element, *pair) for pair in rule.where.items()):
            continue
        columns = []
        for path in rule.show:
            # Of a list that it tests, only the items that matched are shown.
            wanted = rule.where.get(path, ["*"])
            found = (value for value in _at(element, path) if _is_any(value, "", wanted))
            columns.append([_as_text(value) for value in found] or [""])
        combinations = itertools.islice(itertools.product(*columns), _MOST_COMBINATIONS)
        yield from (Match(rule.says, owner, details) for details in combinations)


@dataclass(frozen=True)
class Rules:
    # By name. None turns a shipped rule off.
    own: Mapping[str, RuleSettings | None] = field(default_factory=dict)

    @cached_property
    def _all(self) -> dict[str, RuleSettings]:
        return {name: each for name, each in (shipped() | dict(self.own)).items() if each}

    @cached_property
    def _by_kind(self) -> dict[str, dict[str, RuleSettings]]:
        return {}

    def _rules_for(self, kind: str) -> dict[str, RuleSettings]:
        if kind not in self._by_kind:
            self._by_kind[kind] = {
                name: rule
                for name, rule in self._all.items()
                if any(fnmatchcase(kind, each) for each in rule.types)
            }
        return self._by_kind[kind]

    @cached_property
    def never_default(self) -> "Rules":
        """The rules for what no cloud sets by itself. They need no earlier scan to compare with."""
        chosen = {name: rule for name, rule in self._all.items() if rule.never_default}
        return Rules(dict.fromkeys(shipped()) | chosen)

    def weakened(self, kind: str, old: Any, new: Any, hide: Hide) -> tuple[str, ...]:
        """Describe how going from `old` to `new` weakens security. None is a missing resource."""
        rules = self._rules_for(kind)
        broken = {
            name: hits for name, rule in rules.items() if (hits := _violations(rule, old, new))
        }
        found: dict[str, list[str]] = {}
        for name, matches in broken.items():
            if broken.keys().isdisjoint(rules[name].covered_by):
                details = (" ".join(filter(None, match.details)) for match in matches)
                found.setdefault(rules[name].says, []).extend(details)
        return tuple(one_line(hide(_describe(says, details))) for says, details in found.items())


def _violations(rule: RuleSettings, old: Any, new: Any) -> list[Match]:
    before, after = list(_matches(rule, old)), list(_matches(rule, new))
    if not (rule.protects or rule.switches):
        return _uncovered(after, before)
    # A deleted resource needs no protection, unless it was itself the protection.
    is_the_protection = not (rule.where or rule.switches) and rule.at == (".",)
    return _uncovered(before, after) if new is not None or is_the_protection else []


def _uncovered(matches: Sequence[Match], others: Sequence[Match]) -> list[Match]:
    known = set(others)
    new = [match for match in matches if match not in known]
    wide = [
        each for each in known if any("*" in detail or "/" in detail for detail in each.details)
    ]
    if len(new) * len(wide) > _MOST_COMBINATIONS:
        wide = [each for each in wide if "*" in each.details]
    return [match for match in new if not any(each.covers(match) for each in wide)]


def _describe(says: str, details: Iterable[str]) -> str:
    listed = [clip(each, 80) for each in dict.fromkeys(details) if each]
    rest = f"; {len(listed) - _MOST_SHOWN:,} more" if len(listed) > _MOST_SHOWN else ""
    return f"{says} ({'; '.join(listed[:_MOST_SHOWN])}{rest})" if listed else says


@cache
def shipped() -> dict[str, RuleSettings | None]:
    tables = tomllib.loads(Path(__file__).with_name("rules.toml").read_text(encoding="utf-8"))
    return {name: RuleSettings.model_validate(each) for name, each in tables["security"].items()}
