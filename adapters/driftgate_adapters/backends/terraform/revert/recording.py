"""Putting a fix's earlier values in its receipt."""

from dataclasses import dataclass, replace

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terraform.revert import earlier
from driftgate_adapters.backends.terraform.saved_plan import SavedPlan
from driftgate_adapters.backends.terraform.values import Hasher
from driftgate_adapters.files import in_thread
from driftgate_core.model.catalog import Order
from driftgate_core.model.proposal import Step
from driftgate_core.model.restoration import BY_PATCH
from driftgate_core.ports.backend import Journal


@dataclass(frozen=True)
class _WithInverse:
    """A journal that records the inverse with a step, as a run with none changed nothing."""

    journal: Journal
    inverse: Order

    def step(self, address: str, step: Step) -> None:
        self.journal.undo_with(self.inverse)
        self.journal.step(address, step)

    def output(self, text: str) -> None:
        self.journal.output(text)

    def undo_with(self, order: Order) -> None:
        self.journal.undo_with(order)

    def resume_with(self, order: Order | None) -> None:
        self.journal.resume_with(order)


def _before_the_fix(saved: SavedPlan, keeper: earlier.Keeper) -> dict[str, earlier.Earlier]:
    planned = {change.address: change for change in saved.plan.changes} if saved.plan else {}
    resources = {each.address: each for each in saved.parsed.resources} if saved.parsed else {}
    removed = saved.hand_edits.being_undone() if saved.hand_edits else {}
    found = {}
    for address in dict.fromkeys([*planned, *removed]):
        change, added = planned.get(address), removed.get(address)
        if resource := added.parent if added else resources.get(address):
            kept = keeper.earlier(resource, change, added.additions if added else ())
            weakens = [*(change.weakens if change else ()), *(added.weakens if added else ())]
            if kept.can_be_restored or kept.lost:
                found[address] = replace(kept, weakens=weakens)
    return found


async def keeping_earlier_values(
    journal: Journal, saved: SavedPlan, program: Program, provisions: Provisions
) -> Journal:
    """Return the journal for this plan's apply."""
    hasher = Hasher(provisions.digest.for_any_target())
    keeper = earlier.Keeper(program.root, program.redactor, hasher)
    found = await in_thread(_before_the_fix, saved, keeper)
    if not any(each.can_be_restored for each in found.values()):
        return journal
    return _WithInverse(journal, Order(BY_PATCH, saved=earlier.saved(found)))
