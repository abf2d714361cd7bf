"""What a person added to a resource, or set on it, where its code says nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from driftgate_adapters.backends.terraform import entries
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.undo import Undo
from driftgate_adapters.backends.terraform.unplanned import UnplannedChange


@dataclass(frozen=True)
class Addition:
    attribute: str
    # Only the added entries of a collection, or the whole of any other value.
    value: Any = field(repr=False)
    is_entries: bool
    # Where the provider has a resource for the whole attribute: its type, and its values.
    child_type: str = ""
    child: Json = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, change: UnplannedChange) -> "Addition":
        if not (change.is_addition and isinstance(change.expected, list)):
            return cls(change.attribute, change.live, is_entries=False)
        known = entries.of(change.expected)
        added = entries.only(change.live, lambda entry: entry not in known)
        return cls(change.attribute, added, is_entries=True)

    def added_to(self, current: Any) -> Any:
        """Return the attribute's value with this addition."""
        return [*(current or ()), *self.value] if self.is_entries else self.value


@dataclass(frozen=True)
class Added:
    """All the additions to one resource."""

    parent: Resource
    additions: Sequence[Addition]
    weakens: Sequence[str]

    @classmethod
    def of(cls, changes: Sequence[UnplannedChange], undoing: Sequence[Undo]) -> "Added":
        """An undo that destroys a child resource has read its values."""
        parent, additions = changes[0].resource, []
        children = {
            undo.changes[0].attribute: undo
            for undo in undoing
            if undo.proxy.arguments is None and undo.proxy.parent.address == parent.address
        }
        for change in changes:
            addition = Addition.of(change)
            if undo := children.get(change.attribute):
                addition = replace(addition, child_type=undo.proxy.type, child=undo.found)
            additions.append(addition)
        return cls(parent, additions, [flag for change in changes for flag in change.weakens])
