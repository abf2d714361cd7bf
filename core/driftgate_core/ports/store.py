"""What the core needs from the database."""

from collections import Counter
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from typing import Protocol

from driftgate_core.messages.outgoing import ChannelStatus, Delivery, Outgoing
from driftgate_core.model.audit import Entry, Event, Link
from driftgate_core.model.autonomy import Record
from driftgate_core.model.calendar import FreezeState
from driftgate_core.model.command import StoredCommand
from driftgate_core.model.estate import ServerSettings, Stamp
from driftgate_core.model.finding import Finding
from driftgate_core.model.known import KnownConfiguration, KnownTarget
from driftgate_core.model.memo import Memo
from driftgate_core.model.proposal import Proposal, ProposalSummary, State
from driftgate_core.model.suppression import Suppression
from driftgate_core.model.symptom import Kind
from driftgate_core.model.target import TargetStatus


class Reader(Protocol):
    """One consistent view of the store."""

    async def proposal(self, number: int) -> Proposal | None: ...

    async def proposals(
        self, *states: State, targets: Collection[str] | None = None
    ) -> list[Proposal]:
        """Oldest first."""

    async def overdue(self, now: datetime) -> list[Proposal]:
        """Proposals due to be reminded of or to expire, and runs that lost their worker."""

    async def latest(self, targets: Collection[str], *states: State) -> list[Proposal]:
        """Each target's newest proposal, where it is in one of these states."""

    async def holders(self, targets: Collection[str]) -> list[Proposal]:
        """The proposals that keep other runs off these targets, their predecessors' included."""

    async def cards_in(self, channel: str, thread: str) -> list[int]: ...

    async def finding(self, number: int) -> Finding | None: ...

    async def open_findings(
        self,
        targets: Collection[str] | None,
        offset: int = 0,
        limit: int | None = None,
        kinds: Collection[Kind] = tuple(Kind),
    ) -> list[Finding]: ...

    async def latest_findings(self, addresses: Collection[str]) -> dict[str, Finding]:
        """The newest alert at each address, open or not, on whichever target."""

    async def without_card(self, targets: Collection[str] | None) -> list[Finding]: ...

    async def findings_on(self, card: str) -> list[Finding]: ...

    async def touched_since(
        self, targets: Collection[str], moment: datetime, kinds: Collection[Kind]
    ) -> list[Finding]:
        """Those that were opened or resolved since then, oldest first."""

    async def holds(self, targets: Collection[str]) -> list[Suppression]: ...

    async def memos(self, target: str) -> dict[str, Memo]: ...

    async def memos_at(self, addresses: Collection[str]) -> list[tuple[str, str, Memo]]:
        """Every target's, each with its target and address."""

    async def holds_until(self, now: datetime) -> list[Suppression]:
        """Those whose time is up, by target."""

    async def fixes_since(
        self, targets: Collection[str], moment: datetime
    ) -> list[ProposalSummary]:
        """The proposals for drift that were made since then, oldest first."""

    async def wave(self, first: int) -> list[ProposalSummary]: ...

    async def events_since(
        self, event: str, targets: Collection[str], moment: datetime
    ) -> list[Event]: ...

    async def most_targets_with(self, likenesses: Collection[str]) -> int:
        """On how many targets the commonest of these is open."""

    async def started_since(self, targets: Collection[str], moment: datetime) -> list[Proposal]:
        """Runs that got as far as an apply, or still may."""

    async def records(
        self, targets: Collection[str], routine: str | None = None
    ) -> list[Record]: ...

    async def freeze_states(self) -> dict[str, FreezeState]: ...

    async def count_findings(self, targets: Collection[str] | None = None) -> Counter[str]:
        """Open findings by target."""

    async def configuration(self) -> KnownConfiguration | None: ...

    async def known_targets(self, *, only_removed: bool = False) -> dict[str, KnownTarget]: ...

    async def names_in_use(self) -> dict[str, str]:
        """The targets with an open finding or a hold, and their last proposal's environment."""

    async def status(self, target: str) -> TargetStatus: ...

    async def statuses(self) -> dict[str, TargetStatus]: ...

    async def history(
        self, targets: Collection[str | None], proposal: int | None, offset: int, limit: int | None
    ) -> list[Event]:
        """Newest first. None among the targets stands for events that have no target."""

    def audit_log(self) -> AsyncIterator[Entry]: ...

    async def audit_head(self) -> Link: ...

    async def channels(self) -> list[ChannelStatus]: ...

    async def owed_channels(self, now: datetime) -> list[str]:
        """Channels that have messages waiting and may be tried now."""

    async def next_delivery(self, channel: str) -> Delivery | None: ...

    async def backlog(self, channel: str) -> list[Delivery]:
        """The messages not yet tried that would show in the channel, and not only in a thread."""

    async def is_known_request(self, request: str) -> bool:
        """Whether `first_time` remembers it."""

    async def count_requests(self, prefix: str, since: datetime) -> int:
        """How many of those that `first_time` remembers start like this."""

    async def abandoned_commands(self, platform: str, now: datetime) -> set[str]:
        """The keys of those that are unanswered, and that no worker has renewed in time."""

    async def has_lease(self, name: str, worker: str) -> bool:
        """Whether it is still this worker's, even if its time has run out."""

    async def leases(self, now: datetime) -> dict[str, datetime]:
        """Until when each thing that is leased now is."""

    async def servers(self, now: datetime) -> dict[str, list[str]]:
        """The duties of each server that is up."""

    async def server_settings(self, now: datetime, unless: str) -> list[ServerSettings]:
        """Of each server that is up. Nothing is read where all have the digest `unless`."""


class Claiming(Protocol):
    """A short transaction, which doesn't queue behind the writers."""

    async def take_lease(self, name: str, worker: str, now: datetime, until: datetime) -> bool:
        """False if another worker has it, or is taking it."""

    async def renew_lease(self, name: str, worker: str, until: datetime) -> bool:
        """False if it is no longer this worker's."""

    async def add_commands(
        self, new: Sequence[StoredCommand], worker: str, until: datetime
    ) -> set[str]:
        """Returns the keys of those that weren't known already."""

    async def renew_commands(self, keys: Collection[str], worker: str, until: datetime) -> None: ...

    async def take_commands(
        self, keys: Collection[str], worker: str, now: datetime, until: datetime
    ) -> list[StoredCommand]:
        """Those of them that are still abandoned."""

    async def close_commands(self, keys: Collection[str], worker: str, now: datetime) -> None:
        """They have been answered, so keep only what tells a repeat."""


class Transaction(Reader, Claiming, Protocol):
    """Commits whole or not at all, with no other writer in between."""

    # The events that it has added so far.
    audited: list[Event]

    async def save_outcome(self, key: str, worker: str, outcome: str) -> bool:
        """Of a stored command. False if another worker has taken it over."""

    async def add_proposal(self, proposal: Proposal) -> Proposal:
        """Returns it with its ID."""

    async def save_proposal(self, proposal: Proposal, was: State) -> None: ...

    async def add_findings(self, findings: Sequence[Finding], /) -> None: ...

    async def save_findings(self, findings: Sequence[Finding], /) -> None: ...

    async def save_holds(self, holds: Sequence[Suppression], /) -> None: ...

    async def drop_holds(self, holds: Sequence[Suppression], /) -> None: ...

    async def save_memos(self, target: str, memos: Mapping[str, Memo | None], /) -> None:
        """None removes an address's."""

    async def save_status(self, status: TargetStatus) -> None: ...

    async def save_freeze_state(self, environment: str, freeze_state: FreezeState) -> None: ...

    async def save_configuration(self, configuration: KnownConfiguration, /) -> None: ...

    async def save_known_targets(self, targets: Sequence[KnownTarget], /) -> None: ...

    async def rename_targets(self, names: Mapping[str, str], /) -> None:
        """Move all but the audit log. Where both names have an address, the old name's is kept."""

    async def rename_environment(self, old: str, new: str) -> None:
        """In the proposals that have ended."""

    async def audit(self, *events: Event) -> None: ...

    async def drop_lease(self, name: str, worker: str) -> None: ...

    async def send(self, channels: Sequence[str], outgoing: Outgoing, now: datetime) -> None: ...

    async def withdraw(self, channels: Sequence[str], key: str) -> None:
        """Forget a message, where no attempt has been made to send it."""

    async def put_under(self, key: str, deliveries: Sequence[Delivery]) -> None:
        """Keep these out of the channel. Those that are in no thread go in that message's."""

    async def clear_channel(self, channel: str) -> None:
        """The channel works, and may be used again at once."""

    async def defer_channel(self, channel: str, error: str, until: datetime) -> None: ...

    async def save_delivery(
        self, delivery: Delivery, *, done: bool = False, rejected: str | None = None
    ) -> None: ...

    async def forget_channel(self, channel: str) -> None: ...

    async def first_time(self, request: str, now: datetime) -> bool:
        """Remember a request, for two days. False if it was already known."""

    async def renew_server(
        self, name: str, stamp: Stamp, duties: Collection[str], until: datetime
    ) -> bool:
        """False unless it is known with this stamp."""

    async def add_server(
        self, name: str, settings: ServerSettings, now: datetime, until: datetime
    ) -> None: ...

    async def prune(self, before: datetime) -> dict[str, int]:
        """Remove some of the old output and resolved findings. Returns how many of each kind."""


class Store(Protocol):
    """A database that can't be used is a `Refusal`."""

    def read(self) -> AbstractAsyncContextManager[Reader]: ...

    def write(self) -> AbstractAsyncContextManager[Transaction]: ...

    def claim(self) -> AbstractAsyncContextManager[Claiming]: ...
