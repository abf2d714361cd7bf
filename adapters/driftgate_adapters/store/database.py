"""The transactions that the core runs in, on either database."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from datetime import datetime
from enum import Enum, auto
from typing import ClassVar, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from driftgate_adapters.store import schema
from driftgate_adapters.store.audit_log import AuditLog
from driftgate_adapters.store.cloud_events import CloudEvents
from driftgate_adapters.store.cloud_names import CloudNames
from driftgate_adapters.store.commands import Commands
from driftgate_adapters.store.configuration import Configuration
from driftgate_adapters.store.finding_search import FindingSearch
from driftgate_adapters.store.findings import Findings
from driftgate_adapters.store.freezes import Freezes
from driftgate_adapters.store.hints import Hints
from driftgate_adapters.store.incidents import Incidents
from driftgate_adapters.store.key_record import KeyRecords
from driftgate_adapters.store.leases import Leases
from driftgate_adapters.store.memos import Memos
from driftgate_adapters.store.metrics import Metrics
from driftgate_adapters.store.outbox import Outbox
from driftgate_adapters.store.proposals import Proposals
from driftgate_adapters.store.queries import NeedsWriteLock, Sql
from driftgate_adapters.store.requests import Requests
from driftgate_adapters.store.retention import Retention
from driftgate_adapters.store.rpc import Questions
from driftgate_adapters.store.servers import Servers
from driftgate_adapters.store.statuses import Statuses
from driftgate_adapters.store.suppressions import Suppressions
from driftgate_adapters.store.waiting import WaitNotice
from driftgate_core.errors import Code, DatabaseBusy, Refusal
from driftgate_core.ports.clock import Clock
from driftgate_core.workflows.runtime.presence import HEARTBEAT

T = TypeVar("T")
# How long a writer waits for its turn.
BUSY_SECONDS = 30
_RETRY = 0.2
# Each holds a connection while it waits, and reads and heartbeats need the rest.
_MOST_TARGET_WRITERS = 4


class Mode(Enum):
    READ = auto()
    # It has the write lock from the start, so what it reads can't change before it writes.
    WRITE = auto()
    # Like WRITE for one target's own rows. Other targets' transactions of this kind go on.
    TARGET = auto()
    # It locks only the rows that it takes.
    CLAIM = auto()


class SqlTransaction:
    """One transaction, with its queries grouped by the kind of record."""

    def __init__(self, sql: Sql) -> None:
        self.sql = sql
        self.audit = AuditLog(sql)
        self.cloud_events = CloudEvents(sql)
        self.cloud_names = CloudNames(sql)
        self.commands = Commands(sql)
        self.configuration = Configuration(sql)
        self.finding_search = FindingSearch(sql)
        self.findings = Findings(sql)
        self.freezes = Freezes(sql)
        self.hints = Hints(sql)
        self.incidents = Incidents(sql)
        self.key_record = KeyRecords(sql)
        self.leases = Leases(sql)
        self.memos = Memos(sql)
        self.metrics = Metrics(sql)
        self.outbox = Outbox(sql)
        self.proposals = Proposals(sql)
        self.questions = Questions(sql)
        self.requests = Requests(sql)
        self.retention = Retention(sql)
        self.servers = Servers(sql)
        self.statuses = Statuses(sql)
        self.suppressions = Suppressions(sql)


class SqlStore(ABC):
    # What the driver raises when the database can't be used, and what to look at then.
    failures: ClassVar[tuple[type[Exception], ...]]
    advice: ClassVar[str]
    has_target_locks: ClassVar[bool] = False

    def __init__(self, engine: AsyncEngine, clock: Clock) -> None:
        self._engine, self.clock = engine, clock
        # Writers in this process queue here, and hold no connection while they wait.
        self._writing = asyncio.Lock()
        self._writing_targets = asyncio.Semaphore(_MOST_TARGET_WRITERS)
        self._wait_notice = WaitNotice()
        # For how many seconds a transaction that can't begin is tried again.
        self.retry_seconds = 0.0
        # Called after a commit that gave a worker or the outbox something to do.
        self.on_work: list[Callable[[], None]] = []

    @abstractmethod
    async def _begin(self, connection: AsyncConnection, mode: Mode, target: str) -> None: ...

    @abstractmethod
    async def _commit(self, tx: SqlTransaction) -> None:
        """Commit. If the transaction created work, notify the processes that `listen`."""

    @abstractmethod
    def _is_busy(self, cause: object) -> bool:
        """Whether the driver's error says that the wait for a lock ran out."""

    @abstractmethod
    async def listen(self) -> None:
        """Call `on_work` for other processes' commits too. Runs until it is cancelled or fails."""

    @abstractmethod
    async def alone(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        """Wait until no other process does this work, then do it. Losing the lock cancels it."""

    def _locks(self, mode: Mode) -> list[AbstractAsyncContextManager[None]]:
        if mode is Mode.TARGET:
            return [self._writing_targets]
        return [self._writing] if mode is Mode.WRITE else []

    async def erase_deleted(self) -> None:  # noqa: B027
        """Erase deleted data from the database's files, where that needs an extra step."""

    def wake(self) -> None:
        for callback in tuple(self.on_work):
            callback()

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.IntegrityError:
            raise
        except self.failures as error:
            cause = getattr(error, "orig", error)
            if self._is_busy(cause):
                raise DatabaseBusy from None
            reason = str(cause).partition("\n")[0].rstrip(".") or "it didn't answer in time"
            raise Refusal(
                Code.STORE, f"The database can't be used: {reason}. {self.advice}"
            ) from None

    async def _open(self, mode: Mode, target: str, stack: AsyncExitStack) -> SqlTransaction:
        async with AsyncExitStack() as attempt:
            with self.translate_errors():
                connection = await self._engine.connect()
                attempt.push_async_callback(self._close, connection)
                with self._wait_notice.watching():
                    await self._begin(connection, mode, target)
            stack.push_async_exit(attempt.pop_all())
        return SqlTransaction(
            Sql(connection, self.translate_errors, one_target=mode is Mode.TARGET)
        )

    async def _close(self, connection: AsyncConnection) -> None:
        with self.translate_errors():
            await asyncio.shield(connection.close())

    @asynccontextmanager
    async def _transaction(self, mode: Mode, target: str = "") -> AsyncIterator[SqlTransaction]:
        time = asyncio.get_running_loop().time
        deadline = time() + self.retry_seconds
        async with AsyncExitStack() as stack:
            for lock in self._locks(mode):
                await stack.enter_async_context(lock)
            while True:
                try:
                    tx = await self._open(mode, target, stack)
                    break
                except Refusal:
                    if time() >= deadline:
                        raise
                    await asyncio.sleep(_RETRY)
            yield tx
            with self.translate_errors():
                await self._commit(tx)
        if tx.sql.made_work:
            self.wake()

    def read(self) -> AbstractAsyncContextManager[SqlTransaction]:
        return self._transaction(Mode.READ)

    def write(self) -> AbstractAsyncContextManager[SqlTransaction]:
        return self._transaction(Mode.WRITE)

    async def write_target(
        self, target: str, change: Callable[[SqlTransaction], Awaitable[T]]
    ) -> T:
        # Taking the write lock in mid-transaction could deadlock, so the change starts again.
        if self.has_target_locks:
            with suppress(NeedsWriteLock):
                async with self._transaction(Mode.TARGET, target) as tx:
                    return await change(tx)
        async with self.write() as tx:
            return await change(tx)

    def claim(self) -> AbstractAsyncContextManager[SqlTransaction]:
        return self._transaction(Mode.CLAIM)

    async def migrate(self) -> None:
        with self.translate_errors():
            async with self.read() as tx:
                if await tx.sql.connection.run_sync(schema.version_of) == schema.SCHEMA:
                    return
            await self._require_no_older_server()
            async with self.write() as tx:
                await tx.sql.connection.run_sync(schema.upgrade)

    async def _require_no_older_server(self) -> None:
        async def last_heartbeat() -> datetime | None:
            async with self.read() as tx:
                return await tx.sql.connection.run_sync(schema.last_heartbeat)

        if (seen := await last_heartbeat()) and self.clock.now() - seen < 3 * HEARTBEAT:
            # A killed server can't sign off, so only a new heartbeat proves that it is up.
            await self.clock.sleep(1.5 * HEARTBEAT.total_seconds())
            if await last_heartbeat() not in (seen, None):
                raise Refusal(
                    Code.STORE,
                    "A server of an earlier release is using the database, and would fail once it "
                    "is upgraded. Stop that server first.",
                )
