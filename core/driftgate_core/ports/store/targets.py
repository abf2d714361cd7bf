"""What is stored about each target: its last scan, its backend's memos and its configuration."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from driftgate_core.model.known import KnownConfiguration, KnownTarget
from driftgate_core.model.memo import Memo
from driftgate_core.model.target import TargetStatus


class ConfigurationReader(Protocol):
    async def get(self) -> KnownConfiguration | None: ...

    async def targets(self, *, only_removed: bool = False) -> dict[str, KnownTarget]: ...

    async def names_in_use(self) -> dict[str, str]:
        """Return the last environment of each target with an open finding, suppression or lock."""


class ConfigurationWriter(ConfigurationReader, Protocol):
    async def save(self, configuration: KnownConfiguration, /) -> None: ...

    async def save_targets(self, targets: Sequence[KnownTarget], /) -> None: ...

    async def rename_targets(self, names: Mapping[str, str], /) -> None:
        """Move all stored state but the audit log to the new names.

        Where both names have an address, the old name's entry is kept.
        """

    async def rename_environment(self, old: str, new: str) -> None:
        """Rename an environment in the proposals that have ended."""


class MemoReader(Protocol):
    async def get(self, target: str, address: str) -> Memo | None: ...

    async def of_target(self, target: str) -> dict[str, Memo]: ...

    async def at_addresses(self, addresses: Collection[str]) -> list[tuple[str, str, Memo]]:
        """Return every target's memos at these addresses, each with its target and address."""


class MemoWriter(MemoReader, Protocol):
    async def save(self, target: str, memos: Mapping[str, Memo | None], /) -> None:
        """Save memos by address. None removes the memo at that address."""


class StatusReader(Protocol):
    async def get(self, target: str) -> TargetStatus: ...

    async def of(self, targets: Collection[str]) -> dict[str, TargetStatus]: ...

    async def all(self) -> dict[str, TargetStatus]: ...

    async def requested_and_postponed(self) -> tuple[list[str], list[str]]:
        """Return the targets whose scan is `wanted`, and those whose last scan was put off."""


class StatusWriter(StatusReader, Protocol):
    async def save(self, status: TargetStatus) -> None: ...
