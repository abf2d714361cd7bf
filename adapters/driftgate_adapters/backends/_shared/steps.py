"""Running the steps of a plan, and recording each one in the journal."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from driftgate_core.errors import BackendError
from driftgate_core.model.proposal import Step
from driftgate_core.ports.backend import Journal


@contextmanager
def recorded_step(journal: Journal, address: str) -> Iterator[None]:
    """Record the block as one step. A step that is interrupted stays recorded as started."""
    journal.step(address, Step.STARTED)
    try:
        yield
    except BackendError:
        journal.step(address, Step.FAILED)
        raise
    journal.step(address, Step.DONE)


class StepRunner:
    """Runs the steps of one apply and of its undo, and collects their output."""

    def __init__(self) -> None:
        self._outputs: list[str] = []

    async def run(self, journal: Journal, address: str, work: Callable[[], Awaitable[str]]) -> None:
        """Run one step. `work` returns its output, already redacted."""
        with recorded_step(journal, address):
            output = await work()
        if output:
            self.add_output(journal, address, output)

    def add_output(self, journal: Journal, address: str, output: str) -> None:
        self._outputs.append(f"{address}\n{output}")
        journal.output("\n\n".join(self._outputs))
