"""All that the core can use on one target."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from driftgate_core.model.catalog import Order
from driftgate_core.model.diagnosis import Diagnosis, Inquiry
from driftgate_core.model.edit import Edit
from driftgate_core.model.patch import Patch, Sent
from driftgate_core.model.symptom import Reading
from driftgate_core.ports.backend import Async, Backend


class Editor(Protocol):
    """Makes patches for one target's code. Failures are `BackendError`."""

    async def amend(self, patch_kind: Order, addresses: Sequence[str]) -> tuple[Patch, Sent | None]:
        """Make a patch, try it on a copy, and deliver it. The same patch is never sent twice."""

    async def is_open(self, ticket: str) -> bool: ...


# Runs a target's checks. A check that can't be made is `unknown`, and raises nothing.
Probe = Callable[[], Awaitable[Sequence[Reading]]]
# Looks at what runs, and says why it is unhealthy. It only reads, and needs no lease and no code.
# It raises `Refusal` for an object that it can't find or may not look at.
Diagnoser = Callable[[Inquiry], Async[Diagnosis]]


@dataclass(frozen=True)
class Notice:
    """Something that a watch saw change."""

    # Empty for the whole target.
    address: str
    # The write, if the watch saw who made it and a scan may not.
    edit: Edit | None = None


class WatchListener(Protocol):
    async def changed(self, notices: Sequence[Notice]) -> None: ...

    async def problem(self, text: str | None) -> None:
        """Take why changes may be going unseen or, with None, that all is being followed."""


# Follows a target's changes until it is cancelled. It connects again by itself.
Watcher = Callable[[WatchListener], Awaitable[None]]


@dataclass(frozen=True)
class TargetTools:
    backend: Backend
    editor: Editor
    # None if the target has no checks.
    probe: Probe | None = None
    # By action: the runbooks and plugins' actions, which its own backend doesn't carry out.
    actions: Mapping[str, Backend] = field(default_factory=dict)
    # None if the target isn't watched.
    watcher: Watcher | None = None
    # None if its kind has no workloads to look into.
    diagnoser: Diagnoser | None = None

    def backend_for(self, order: Order | None) -> Backend:
        """Return the backend that carries out this order or, with none, a fix."""
        return self.actions.get(order.action, self.backend) if order else self.backend
