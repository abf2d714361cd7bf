"""An apply's tasks, as the steps and the output of its receipt."""

from collections.abc import Mapping, Sequence, Set

from driftgate_adapters.backends.ansible import failures
from driftgate_adapters.backends.ansible.report import Task
from driftgate_adapters.backends.ansible.undone import Undone
from driftgate_core.model.proposal import Step
from driftgate_core.ports.backend import Journal
from driftgate_core.redaction import Redactor

_KEPT_LINES = 5000


class Progress:
    """Writes an apply's tasks to the journal.

    `reruns` has the address of each handler that the plan runs because it was left undone.
    """

    def __init__(
        self, journal: Journal, redactor: Redactor, expected: Set[str], reruns: Mapping[Undone, str]
    ) -> None:
        self._journal, self._redactor = journal, redactor
        self._expected, self._reruns = expected, reruns

    def _address(self, task: Task) -> str:
        reruns = self._reruns.items() if task.start["handler"] else ()
        planned = (address for work, address in reruns if work.is_done_by(task))
        return next(planned, None) or task.address(self._redactor)

    def note(self, task: Task) -> None:
        if task.bookkeeping:
            return
        address = self._address(task)
        if task.status in ("failed", "unreachable"):
            self._journal.step(address, Step.FAILED)
        elif address in self._expected or task.changed:
            self._journal.step(address, Step.DONE if task.status else Step.STARTED)

    def close(self, tasks: Sequence[Task], undone: Sequence[str]) -> None:
        """Record the final results. Only later tasks show whether a failed task was a probe."""
        failed, lines = set(failures.real_failures(tasks)), []
        for task in tasks:
            address = task.address(self._redactor)
            if task in failed:
                self._journal.step(self._address(task), Step.FAILED)
                lines.append(f"{address}: {'ignored' if task.status == 'ignored' else 'failed'}")
            elif task.status == "unreachable":
                lines.append(f"{address}: unreachable")
            elif task.changed:
                lines.append(f"{address}: changed")
        for address in undone:
            self._journal.step(address, Step.UNDONE)
            lines.append(f"{address}: left undone")
        self._journal.output(self._redactor.text("\n".join(lines[-_KEPT_LINES:])))
