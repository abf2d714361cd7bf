"""A real run of a playbook, which keeps track of the work that it would leave undone."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from driftgate_adapters.backends.ansible import failures, undone
from driftgate_adapters.backends.ansible.memory import PlaybookMemory
from driftgate_adapters.backends.ansible.program import Program
from driftgate_adapters.backends.ansible.report import Report, Task
from driftgate_adapters.backends.ansible.undone import Forecast, Undone
from driftgate_core.errors import BackendError, Refusal
from driftgate_core.model.address import SEPARATOR
from driftgate_core.text import one_line, some

log = logging.getLogger(__name__)

_MOST_NAMED = 10


def failure(problems: dict[str, str], *more: str) -> BackendError:
    lines = (one_line(host + SEPARATOR) + why for host, why in sorted(problems.items()))
    return BackendError("\n".join([*lines, *more]))


def _sentence(addresses: Sequence[str]) -> list[str]:
    return [f"Left undone: {some(addresses, _MOST_NAMED)}."] if addresses else []


class Run:
    """`earlier` is what is undone already. Its handlers are notified again."""

    def __init__(
        self,
        program: Program,
        memory: PlaybookMemory,
        earlier: Sequence[Undone],
        forecast: Forecast,
        on_task: Callable[[Task], None] | None = None,
    ) -> None:
        self._program, self._memory, self._redactor = program, memory, program.redactor
        self._earlier, self._forecast, self._on_task = earlier, forecast, on_task
        self._steps = {step.id for step in forecast.steps}
        self._news, self._over = asyncio.Event(), False
        self.report = Report(self._redactor, self._note)

    def _note(self, task: Task) -> None:
        owed = task.start["handler"] or task.step in self._steps
        if owed or self._forecast.called_by(task, self._redactor):
            self._news.set()
        if self._on_task:
            self._on_task(task)

    def _left(self) -> list[Undone]:
        return undone.left_by(self.report, self._earlier, self._forecast, self._redactor)

    async def _write_ahead(self) -> None:
        """If this process dies, nothing will say how far Ansible got."""
        await self._memory.keep_undone([*self._left(), *self._forecast.ahead_of(self.report.tasks)])

    async def _keep_up(self) -> None:
        while await self._news.wait() and not self._over:
            self._news.clear()
            try:
                await self._write_ahead()
            except Refusal as refusal:
                log.warning("the work that is due waits for the next write: %s", refusal)

    async def play(self, limit: Sequence[str], files: Iterable[Path]) -> None:
        """A host that failed isn't an error here."""
        await self._write_ahead()
        writer = asyncio.create_task(self._keep_up())
        again = undone.for_callback(self._earlier)
        try:
            await self._program.play(limit=limit, files=files, undone=again, report=self.report)
        except BackendError as error:
            raise failure({}, str(error), *self.left_undone()) from None
        finally:
            self._over = True
            self._news.set()
            await writer
            # With results missing, what was written ahead is all that is known.
            await (self._write_ahead() if self.report.broken else self._keep_left())

    async def _keep_left(self) -> None:
        await self._memory.keep_undone(self._left())

    def _titles(self, left: Iterable[Undone]) -> list[str]:
        return sorted({each.title(self._memory.playbook) for each in left})

    def _left_here(self) -> list[Undone]:
        """On the hosts of this run, whether or not it got to them."""
        hosts = self.report.hosts | {step.host for step in self._forecast.steps}
        return [each for each in self._left() if each.host in hosts]

    def undone_addresses(self) -> list[str]:
        """Each piece of work, and then the findings that stand for several."""
        left = self._left_here()
        findings = sorted({each.address(self._memory.playbook) for each in left})
        return list(dict.fromkeys([*self._titles(left), *findings]))

    def left_undone(self) -> list[str]:
        return _sentence(self._titles(self._left_here()))

    def shortfalls(self, promised: Iterable[Undone] = ()) -> list[str]:
        """Why a run in which no host failed is still no success.

        Of the work that was undone before it, only what its plan `promised` counts.
        """
        failed = failures.of_work(self.report.tasks)
        said = [failures.describe(task, self._redactor) for task in failed[:_MOST_NAMED]]
        if len(failed) > _MOST_NAMED:
            said.append(f"The same goes for {len(failed) - _MOST_NAMED:,} more.")
        older = set(undone.located(self._earlier, self.report)).difference(promised)
        left = (each for each in self._left() if each not in older)
        return [*said, *_sentence(self._titles(left))]
