"""What the core needs from the database, grouped by the kind of record."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol, TypeVar

from driftgate_core.ports.store.audit import AuditReader, AuditWriter
from driftgate_core.ports.store.commands import (
    CommandClaims,
    CommandReader,
    CommandWriter,
    RequestReader,
    RequestWriter,
)
from driftgate_core.ports.store.finding_search import FindingSearchReader
from driftgate_core.ports.store.findings import (
    FindingReader,
    FindingWriter,
    SuppressionReader,
    SuppressionWriter,
)
from driftgate_core.ports.store.hints import (
    CloudEventWriter,
    CloudNameWriter,
    HintReader,
    HintWriter,
)
from driftgate_core.ports.store.incidents import IncidentReader, IncidentWriter
from driftgate_core.ports.store.outbox import OutboxReader, OutboxWriter
from driftgate_core.ports.store.proposals import (
    FreezeReader,
    FreezeWriter,
    ProposalReader,
    ProposalWriter,
)
from driftgate_core.ports.store.retention import RetentionReader, RetentionWriter
from driftgate_core.ports.store.targets import (
    ConfigurationReader,
    ConfigurationWriter,
    MemoReader,
    MemoWriter,
    StatusReader,
    StatusWriter,
)
from driftgate_core.ports.store.workers import (
    LeaseClaims,
    LeaseReader,
    LeaseWriter,
    ServerReader,
    ServerWriter,
)

T = TypeVar("T")


class Reader(Protocol):
    """One consistent view of the store."""

    @property
    def audit(self) -> AuditReader: ...
    @property
    def commands(self) -> CommandReader: ...
    @property
    def configuration(self) -> ConfigurationReader: ...
    @property
    def finding_search(self) -> FindingSearchReader: ...
    @property
    def findings(self) -> FindingReader: ...
    @property
    def freezes(self) -> FreezeReader: ...
    @property
    def hints(self) -> HintReader: ...
    @property
    def incidents(self) -> IncidentReader: ...
    @property
    def leases(self) -> LeaseReader: ...
    @property
    def memos(self) -> MemoReader: ...
    @property
    def outbox(self) -> OutboxReader: ...
    @property
    def proposals(self) -> ProposalReader: ...
    @property
    def requests(self) -> RequestReader: ...
    @property
    def retention(self) -> RetentionReader: ...
    @property
    def servers(self) -> ServerReader: ...
    @property
    def statuses(self) -> StatusReader: ...
    @property
    def suppressions(self) -> SuppressionReader: ...


class Claiming(Protocol):
    """A short transaction, which doesn't queue behind the writers."""

    @property
    def commands(self) -> CommandClaims: ...
    @property
    def leases(self) -> LeaseClaims: ...


class Transaction(Reader, Claiming, Protocol):
    """A write transaction. It commits whole or not at all, with no other writer in between."""

    @property
    def audit(self) -> AuditWriter: ...
    @property
    def cloud_events(self) -> CloudEventWriter: ...
    @property
    def cloud_names(self) -> CloudNameWriter: ...
    @property
    def commands(self) -> CommandWriter: ...
    @property
    def configuration(self) -> ConfigurationWriter: ...
    @property
    def findings(self) -> FindingWriter: ...
    @property
    def freezes(self) -> FreezeWriter: ...
    @property
    def hints(self) -> HintWriter: ...
    @property
    def incidents(self) -> IncidentWriter: ...
    @property
    def leases(self) -> LeaseWriter: ...
    @property
    def memos(self) -> MemoWriter: ...
    @property
    def outbox(self) -> OutboxWriter: ...
    @property
    def proposals(self) -> ProposalWriter: ...
    @property
    def requests(self) -> RequestWriter: ...
    @property
    def retention(self) -> RetentionWriter: ...
    @property
    def servers(self) -> ServerWriter: ...
    @property
    def statuses(self) -> StatusWriter: ...
    @property
    def suppressions(self) -> SuppressionWriter: ...


class Store(Protocol):
    """The database. If it can't be used, a `Refusal` is raised."""

    def read(self) -> AbstractAsyncContextManager[Reader]: ...

    def write(self) -> AbstractAsyncContextManager[Transaction]: ...

    async def write_target(self, target: str, change: Callable[[Transaction], Awaitable[T]]) -> T:
        """Make a change that is about one target, beside such changes of other targets.

        If it turns out to write what targets share, such as a finding, a message or the audit log,
        it is rolled back and made again as a `write`. So it must change nothing but the database.
        """

    def claim(self) -> AbstractAsyncContextManager[Claiming]: ...
