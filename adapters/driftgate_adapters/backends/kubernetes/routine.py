"""Telling the writes that a watch passes over from those that are worth a scan.

Passing over a write only leaves it to the next scan, so a client's own name is good enough here.
"""

from dataclasses import dataclass

from driftgate_adapters.backends._shared.security.rules import Rules
from driftgate_adapters.backends.kubernetes import additions, edits, fields
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.objects import Json, dig
from driftgate_adapters.backends.kubernetes.settings import DeployedSettings
from driftgate_core.policy.suppressions import ignores


@dataclass(frozen=True)
class RoutineWrites:
    settings: DeployedSettings
    security: Rules

    def worth_a_scan(self, address: str, old: Json, new: Json) -> list[Edit]:
        """Return the differences between two versions of an object that aren't routine.

        As in a fix, each edit's `before` is what the object has now.
        """

        def weakens(safer: Json, other: Json) -> bool:
            return bool(self.security.weakened(new["kind"], safer, other, hide=str))

        changed = [edit for edit in edits.between(new, old) if not self._is_ignored(address, edit)]
        routine = [edit for edit in changed if self._is_routine(edit, old, new)]
        unsafe = additions.unsafe(new, routine, weakens) if routine else []
        return [edit for edit in changed if edit in unsafe or edit not in routine]

    def _is_ignored(self, address: str, edit: Edit) -> bool:
        spellings = (edit.field, edit.short_field)
        return any(ignores(self.settings.ignore, address, each) for each in spellings)

    def _is_routine(self, edit: Edit, old: Json, new: Json) -> bool:
        if edit.reorders:
            return False
        owners, earlier_owners = fields.managers(new, edit.path), fields.managers(old, edit.path)
        if edit.keys[:2] == ("metadata", "annotations"):
            return self._are_annotators(owners | earlier_owners, old)
        controllers = (*fields.CONTROLLERS, *self.settings.controllers)
        return bool(owners) and all(fields.is_among(each, controllers) for each in owners)

    def _are_annotators(self, managers: set[str], item: Json) -> bool:
        """Whether these are all programs that keep notes on an object that they didn't deploy."""
        by_hand = (*fields.MANUAL_MANAGERS, *self.settings.hand_managers)
        return (
            bool(managers)
            and fields.main_writer(item) not in managers
            and not any(fields.is_among(each, by_hand) for each in managers)
        )


def lifecycle(item: Json | None) -> object:
    """Return a value that changes when an object is created, deleted, or begins to be deleted."""
    return dig(item, "metadata", "uid"), bool(dig(item, "metadata", "deletionTimestamp"))
