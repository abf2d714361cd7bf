"""What every operation on a service has: a preview, steps, and a verification."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends._shared.steps import StepRunner
from driftgate_adapters.backends.service.settings import ServiceSettings
from driftgate_core.errors import BackendError
from driftgate_core.model.catalog import Order
from driftgate_core.model.envelope import Envelope
from driftgate_core.model.plan import Action, Cause, Change, Plan, Script
from driftgate_core.ports.backend import Journal
from driftgate_core.text import one_line


class OperationContext:
    """What the operations of one session share."""

    def __init__(self, settings: ServiceSettings, provisions: Provisions, scratch: Path) -> None:
        self.settings, self.provisions, self._scratch = settings, provisions, scratch
        self.env, self.redactor = settings.tool_environment(provisions)

    def folder(self) -> Path:
        """Create a temporary folder, which is removed when the session ends."""
        return Path(mkdtemp(dir=self._scratch))

    def redacted(self, text: str) -> str:
        return one_line(self.redactor.text(text))


@dataclass(frozen=True)
class Task:
    title: str
    # Returns what the receipt's output should keep, if anything.
    work: Callable[[], Awaitable[str | None]]


class Operation:
    """An operation on a service. Its plan is a script, whose steps are its tasks."""

    def __init__(self, context: OperationContext, order: Order) -> None:
        self.context, self.settings, self.order = context, context.settings, order
        self.tasks: list[Task] = []
        # What its preview couldn't see.
        self.gaps: Sequence[str] = ()
        self._step_runner = StepRunner()

    async def preview(self) -> Plan | None:
        raise NotImplementedError

    async def apply(self, journal: Journal) -> None:
        for address, task in self._numbered():
            await self.perform(address, task, journal)

    async def verify(self) -> str:
        raise NotImplementedError

    async def undo(self, journal: Journal) -> str:
        raise BackendError(f"{self.order.action} has no undo steps.")

    def snapshot(self) -> dict[str, str]:
        return {}

    def _numbered(self) -> list[tuple[str, Task]]:
        return [
            (self.context.redacted(f"{n}. {task.title}"), task)
            for n, task in enumerate(self.tasks, 1)
        ]

    async def perform(self, address: str, task: Task, journal: Journal) -> None:
        async def work() -> str:
            return self.context.redactor.text(await task.work() or "")

        await self._step_runner.run(journal, address, work)

    def plan(
        self,
        summary: str,
        envelope: Envelope,
        *,
        facts: object,
        verify: Sequence[str],
        way_back: str,
        undo: Sequence[str] = (),
        preface: Sequence[str] = (),
        caution: str = "",
    ) -> Plan:
        """Build the plan. `facts` is what else decides the outcome, besides settings and titles."""
        redacted, target = self.context.redacted, self.settings.for_digest()
        titles = [task.title for task in self.tasks]
        return Plan(
            changes=tuple(
                Change(address, Action.INVOKE, Cause.ORDERED, "") for address, _ in self._numbered()
            ),
            envelope=envelope,
            digest=self.context.provisions.digest(
                self.order.for_digest(), envelope.for_digest(), target, titles, facts
            ),
            tool="driftgate",
            revert=(redacted(way_back),),
            reach=redacted(summary),
            order=self.order,
            caution=redacted(caution),
            revertible=bool(undo),
            script=Script(
                tuple(map(redacted, verify)),
                tuple(map(redacted, undo)),
                preface=tuple(map(redacted, preface)),
            ),
        )
