"""Pairing the items of a live list with declared ones, when keys repeat or have been changed."""

from collections.abc import Callable, Sequence
from typing import Any

from driftgate_adapters.backends.kubernetes.edits import matches
from driftgate_adapters.backends.kubernetes.objects import Json


class Pairing:
    """Which declared item each live item is. Both are given by their positions."""

    def __init__(
        self, name: str, key_names: Sequence[str], live: list[Json], declared: list[Json]
    ) -> None:
        self._name, self._key_names, self._live, self._declared = name, key_names, live, declared
        # The same key on both sides. The items of a repeated key are paired in their order.
        self.same: dict[int, int] = {}
        # A declared item whose key was changed, which the server takes for an unrelated item.
        self.rekeyed: dict[int, int] = {}
        self._pair(self.same, self._has_same_key)
        self._pair(self.rekeyed, self._has_same_name)
        self._pair(self.rekeyed, self._looks_alike)

    def missing(self) -> list[int]:
        paired = {*self.same.values(), *self.rekeyed.values()}
        return [index for index in range(len(self._declared)) if index not in paired]

    def clashes(self, position: int) -> bool:
        """Whether an unpaired live item can't stay beside the declared ones.

        A second entry overrides the declared one, and two ports can't share a name.
        """
        return any(
            self._has_same_key(position, index)
            or (self._name == "ports" and self._has_same_name(position, index))
            for index in range(len(self._declared))
        )

    def _pair(self, pairs: dict[int, int], is_pair: Callable[[int, int], bool]) -> None:
        for index in self.missing():
            for position in range(len(self._live)):
                is_free = position not in self.same and position not in self.rekeyed
                if is_free and is_pair(position, index):
                    pairs[position] = index
                    break

    def _has_same_key(self, position: int, index: int) -> bool:
        """A part of the key that the manifest leaves out has been given its default."""
        given = {"protocol": "TCP", **_without_nulls(self._declared[index])}
        key = {name: given[name] for name in self._key_names if name in given}
        return matches(self._live[position], key)

    def _has_same_name(self, position: int, index: int) -> bool:
        name = self._declared[index].get("name")
        return bool(name) and self._live[position].get("name") == name

    def _looks_alike(self, position: int, index: int) -> bool:
        """Whether the live item is in the declared one's place, with most of its other fields."""
        item, given = self._live[position], _without_nulls(self._declared[index])
        others = [name for name in given if name not in self._key_names]
        alike = sum(_includes(item.get(name), given[name]) for name in others)
        return self._is_in_place(position, index) and (not others or alike * 2 > len(others))

    def _is_in_place(self, position: int, index: int) -> bool:
        """Whether the same declared items come before both."""
        before = {given for at, given in self.same.items() if at < position}
        return before == {given for given in self.same.values() if given < index}


def _without_nulls(item: Json) -> Json:
    return {name: value for name, value in item.items() if value is not None}


def _includes(live: Any, declared: Any) -> bool:
    """Whether a live value is the declared one, apart from defaults and dropped empty values."""
    if isinstance(live, dict) and isinstance(declared, dict):
        return all(_includes(live.get(key), value) for key, value in declared.items())
    if isinstance(live, list) and isinstance(declared, list):
        return len(live) == len(declared) and all(map(_includes, live, declared))
    return bool(live == declared) or not (live or declared)
