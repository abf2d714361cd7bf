"""One kind of change to a target's code: how it is written, and how it is tested."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Generic, Protocol, TypeVar, runtime_checkable

from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Diff

Settings = TypeVar("Settings", contravariant=True)


@runtime_checkable
class SharesFiles(Protocol):
    """The settings of a kind whose targets are planned when another's patch edits their files."""

    def files_read(self) -> Collection[Path]:
        """Return the files that the target reads, and the folders where it would read a new one."""


@runtime_checkable
class RefusesLinks(Protocol):
    """The settings of a kind whose tool won't read some files through a symbolic link."""

    def files_to_copy(self) -> Collection[Path]:
        """Return the files that must be real ones in a patched copy of the code."""


class PatchKind(Generic[Settings]):
    title = ""
    weakens: tuple[str, ...] = ()
    diffs: Mapping[str, tuple[Diff, ...]] = {}

    async def rewrite(self, target: Settings) -> Rewrite:
        raise NotImplementedError

    async def prove(self, patched: Settings) -> tuple[bool, str]:
        """Test the patched code.

        Return whether it does all that it should, and what was seen. Raises if the patch breaks the
        code.
        """
        raise NotImplementedError
