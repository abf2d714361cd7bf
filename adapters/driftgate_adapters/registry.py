"""Finding a class by its name, whether driftgate ships it or a plugin does."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import EntryPoint, entry_points
from typing import Generic, TypeVar

from driftgate_core.errors import BackendError
from driftgate_core.text import clip, one_line

T = TypeVar("T")
_HERE = "driftgate_adapters"


class Broken(BackendError):
    """A plugin is installed, but can't be used."""


def _import_folders() -> Iterator[tuple[str, int]]:
    """Yield the folders that packages are in, each with a time that an installation changes."""
    for folder in sys.path:
        with suppress(OSError):
            yield folder, os.stat(folder or ".").st_mtime_ns  # noqa: PTH116 - much faster


# Finding them reads a file of every installed package, and each target of a plugin's kind asks.
@lru_cache(maxsize=16)
def _entry_points(group: str, _folders: tuple[tuple[str, int], ...]) -> tuple[EntryPoint, ...]:
    return tuple(entry_points(group=group))


class Registry(Generic[T]):
    """Classes by name. Each is imported on use, so a plugin can break only what needs it."""

    def __init__(
        self,
        group: str,
        base: type[T],
        shipped: Mapping[str, str],
        check: Callable[[type[T], str], object] | None = None,
    ) -> None:
        """`check` is given each class and its name, and raises if the class can't be used."""
        self.group, self._base, self._check = group, base, check
        self.shipped = {
            name: EntryPoint(name, f"{_HERE}.{path}", group) for name, path in shipped.items()
        }

    def plugins(self) -> list[EntryPoint]:
        return list(_entry_points(self.group, tuple(_import_folders())))

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self.shipped, *(each.name for each in self.plugins())]))

    def __contains__(self, name: str) -> bool:
        return name in self.shipped or any(each.name == name for each in self.plugins())

    def __getitem__(self, name: str) -> type[T]:
        found = (
            [self.shipped[name]]
            if name in self.shipped
            else [entry for entry in self.plugins() if entry.name == name]
        )
        if len(found) != 1:
            raise Broken(
                f"{len(found)} plugins offer “{name}” under {self.group}, but only one may."
            )
        try:
            loaded = found[0].load()
            if not (isinstance(loaded, type) and issubclass(loaded, self._base)):
                raise TypeError(f"it isn't a subclass of {self._base.__name__}")
            if self._check:
                self._check(loaded, name)
        except (Exception, SystemExit) as error:
            why = clip(one_line(f"{type(error).__name__}: {error}"), 300)
            raise Broken(f"The plugin {package_of(found[0])} can't load “{name}”. {why}") from None
        return loaded


def package_of(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.value
