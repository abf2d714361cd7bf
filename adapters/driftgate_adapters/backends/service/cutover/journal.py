"""One run's journal, shared by several parts."""

from driftgate_core.model.catalog import Order
from driftgate_core.model.proposal import Step
from driftgate_core.ports.backend import Journal


class PartJournal:
    """Keeps the output of the earlier parts, which the next part's would replace."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._earlier, self._output = "", ""

    def begin_part(self) -> None:
        self._earlier = self._output

    def add_note(self, text: str) -> None:
        """Add text that no later output replaces."""
        self.begin_part()
        self.output(text)
        self.begin_part()

    def output(self, text: str) -> None:
        self._output = "\n\n".join(filter(None, [self._earlier, text]))
        self._journal.output(self._output)

    def step(self, address: str, step: Step) -> None:
        self._journal.step(address, step)

    def undo_with(self, order: Order) -> None:
        self._journal.undo_with(order)

    def resume_with(self, order: Order | None) -> None:
        self._journal.resume_with(order)
