"""The memory that a target's backend is given."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from driftgate_core.errors import DatabaseBusy
from driftgate_core.model.estate import Estate
from driftgate_core.model.finding import Finding
from driftgate_core.model.memo import Memo
from driftgate_core.model.symptom import Kind
from driftgate_core.ports.backend import Memory
from driftgate_core.ports.store import Store


@dataclass(frozen=True)
class StoredMemory:
    store: Store
    target: str
    estate: Estate

    async def recall(self) -> dict[str, Memo]:
        async with self.store.read() as reader:
            return await reader.memos.of_target(self.target)

    async def remember(self, entries: Mapping[str, dict[str, Any] | None]) -> None:
        # A run may be in mid-step, and mustn't fail because the database is busy.
        while entries:
            with suppress(DatabaseBusy):
                await self.store.write_target(
                    self.target, lambda tx: tx.memos.save(self.target, _memos(entries))
                )
                return

    async def recall_from_others(self, addresses: Collection[str]) -> list[tuple[str, Memo]]:
        if not addresses:
            return []
        async with self.store.read() as reader:
            found = await reader.memos.at_addresses(addresses)
        environment = self.estate.targets[self.target].environment
        others = set(self.estate.targets_in(environment)) - {self.target}
        return [(address, memo) for target, address, memo in found if target in others]

    async def open_findings(self) -> list[Finding]:
        async with self.store.read() as reader:
            return await reader.findings.open([self.target], kinds=[Kind.DRIFT, Kind.SYMPTOM])


@dataclass(frozen=True)
class TemporaryMemory:
    """A memory that stores nothing, for a scan that must leave no trace, as in a patch trial."""

    base: Memory | None = None
    written: dict[str, Memo | None] = field(default_factory=dict)

    async def recall(self) -> dict[str, Memo]:
        memos = {**(await self.base.recall() if self.base else {}), **self.written}
        return {address: memo for address, memo in memos.items() if memo}

    async def remember(self, entries: Mapping[str, dict[str, Any] | None]) -> None:
        self.written.update(_memos(entries))

    async def recall_from_others(self, addresses: Collection[str]) -> list[tuple[str, Memo]]:
        return await self.base.recall_from_others(addresses) if self.base else []

    async def open_findings(self) -> list[Finding]:
        return await self.base.open_findings() if self.base else []


def _memos(entries: Mapping[str, dict[str, Any] | None]) -> dict[str, Memo | None]:
    return {address: None if data is None else Memo(data) for address, data in entries.items()}
