"""A real run of a playbook, which keeps track of the work that it would leave undone."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from driftgate_adapters.backends.ansible import failures, undone
from driftgate_adapters.backends.ansible.memory import PlaybookMemory
from driftgate_adapters.backends.ansible.program import Program
from driftgate_adapters.backends.ansible.report import Report, Task
from driftgate_adapters.backends.ansible.rollout import Rollout
from driftgate_adapters.backends.ansible.undone import Forecast, Undone
from driftgate_core.errors import BackendError, Refusal
from driftgate_core.model.address import SEPARATOR
from driftgate_core.text import one_line, some

log = logging.getLogger(__name__)

_MAX_NAMED = 10


def failure(problems: dict[str, str], *more: str) -> BackendError:
    lines = (one_line(host + SEPARATOR) + why for host, why in sorted(problems.items()))
    return BackendError("\n".join([*lines, *more]))


def _undone_sentence(addresses: Sequence[str]) -> list[str]:
    return [f"Left undone: {some(addresses, _MAX_NAMED)}."] if addresses else []


class Run:
    """A real run of a playbook. `earlier` is work left undone, whose handlers run again."""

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
        self._changed, self._finished = asyncio.Event(), False
        self.report = Report(self._redactor, self._note)
        self._rollout: Rollout | None = None

    def _note(self, task: Task) -> None:
        is_tracked = task.start["handler"] or task.step in self._steps
        if is_tracked or self._forecast.triggered_by(task, self._redactor):
            self._changed.set()
        if self._on_task:
            self._on_task(task)

    def _undone(self) -> list[Undone]:
        stopped = bool(self._rollout and self._rollout.stopped)
        return undone.undone_after(
            self.report, self._earlier, self._forecast, self._redactor, stopped
        )

    async def _write_ahead(self) -> None:
        """Store the work that is still due. If this process dies, nothing else records it."""
        await self._memory.save_undone(
            [*self._undone(), *self._forecast.still_due(self.report.tasks)]
        )

    async def _write_on_change(self) -> None:
        while await self._changed.wait() and not self._finished:
            self._changed.clear()
            try:
                await self._write_ahead()
            except Refusal as refusal:
                log.warning("couldn't store the undone work, so the next write will: %s", refusal)

    async def roll_out(
        self,
        rollout: Rollout,
        limit: Sequence[str],
        files: Iterable[Path],
        options: Mapping[str, object],
    ) -> None:
        """Run the playbook, and wait for `rollout` after each batch of a `serial` play."""
        self._rollout, self.report.on_batch = rollout, rollout.batch_ended
        async with rollout.answering() as answers:
            await self.play(limit, files, {**options, **answers})

    async def play(
        self,
        limit: Sequence[str],
        files: Iterable[Path],
        options: Mapping[str, object] | None = None,
    ) -> None:
        """Run the playbook, and store what it leaves undone. A failed host isn't an error here."""
        await self._write_ahead()
        writer = asyncio.create_task(self._write_on_change())
        handlers = undone.for_callback(self._earlier)
        try:
            await self._program.play(
                limit=limit, files=files, undone=handlers, report=self.report, options=options
            )
        except BackendError as error:
            raise failure({}, str(error), *self.left_undone()) from None
        finally:
            self._finished = True
            self._changed.set()
            await writer
            # With results missing, what was written ahead is all that is known.
            await (self._write_ahead() if self.report.broken else self._save_undone())

    async def _save_undone(self) -> None:
        await self._memory.save_undone(self._undone())

    def _titles(self, remaining: Iterable[Undone]) -> list[str]:
        return sorted({work.title(self._memory.playbook) for work in remaining})

    def _undone_on_these_hosts(self) -> list[Undone]:
        """Return the undone work on this run's hosts, whether or not the run reached them."""
        hosts = self.report.hosts | {step.host for step in self._forecast.steps}
        return [work for work in self._undone() if work.host in hosts]

    def undone_addresses(self) -> list[str]:
        """Return the address of each piece of undone work, then of findings that group several."""
        remaining = self._undone_on_these_hosts()
        findings = sorted({work.address(self._memory.playbook) for work in remaining})
        return list(dict.fromkeys([*self._titles(remaining), *findings]))

    def left_undone(self) -> list[str]:
        return _undone_sentence(self._titles(self._undone_on_these_hosts()))

    def verify_errors(self, promised: Iterable[Undone] = ()) -> list[str]:
        """Return the reasons why a run didn't succeed although no host failed.

        Of the work that was undone before it, only what its plan `promised` counts.
        """
        failed = failures.real_failures(self.report.tasks)
        errors = [failures.describe(task, self._redactor) for task in failed[:_MAX_NAMED]]
        if len(failed) > _MAX_NAMED:
            errors.append(f"{len(failed) - _MAX_NAMED:,} more failed and were ignored or rescued.")
        return [*errors, *_undone_sentence(self._titles(self.newly_undone(promised)))]

    def newly_undone(self, promised: Iterable[Undone] = ()) -> list[Undone]:
        """Return the undone work, without what was undone before the run and wasn't `promised`."""
        older = set(undone.with_current_ids(self._earlier, self.report)).difference(promised)
        return [work for work in self._undone() if work not in older]
