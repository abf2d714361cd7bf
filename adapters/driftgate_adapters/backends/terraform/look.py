"""Choosing what a narrow look plans, so that it finds what a whole plan would find there."""

from collections.abc import Collection, Sequence

from driftgate_adapters.backends.terraform import code
from driftgate_adapters.backends.terraform.document import any_true, without_keys
from driftgate_adapters.backends.terraform.look_index import MOST_TARGETS, LookIndex
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.survey import ParsedPlan
from driftgate_adapters.backends.terraform.values import equivalent


class Scope:
    """The addresses of one narrow look. It grows when a plan pulls in more drift."""

    def __init__(self, index: LookIndex, addresses: Sequence[str]) -> None:
        self._index = index
        # These are compared as a scan compares them. The other targets are only planned.
        self.compared = index.managed({*addresses, *index.pending})
        self._data_sources = set(index.data_sources).intersection(index.pending)

    def targets(self) -> list[str]:
        """Return what to plan, or nothing if a narrow plan can't do."""
        index = self._index
        # A secret is hidden wherever it turns up, so each one is read again as it is now.
        found = {*index.around(self.compared), *index.secret_holders, *self._data_sources}
        has_hidden_key = any("(sensitive " in address for address in found)
        if not self.compared or has_hidden_key or len(found) > MOST_TARGETS:
            return []
        return sorted(found)

    def grow(self, parsed: ParsedPlan) -> bool:
        """Take in the plan's changes. Return whether they need something that it didn't read."""
        planned = {each.address for each in parsed.resources}.union(self.targets())
        changing = [each for each in parsed.resources if each.address in parsed.entries]
        self.compared.update(each.address for each in changing)
        # The digest then covers what the data sources say, as a local may pass that on.
        if parsed.uses.has_provisioners or any(map(_has_undecided_value, changing)):
            self._data_sources = set(self._index.data_sources)
        targets = self.targets()
        return not (targets and planned.issuperset(targets))

    def is_enough(self, parsed: ParsedPlan) -> bool:
        """Whether the plan has the secrets, and the changes, that a whole one would have."""
        index = self._index
        if parsed.basis != index.basis:
            return False
        if not parsed.survey.seen.union(self._data_sources).issuperset(index.pending):
            return False
        unplanned = {each.removeprefix("output.") for each in {*index.outputs} - parsed.survey.seen}
        moving = [
            each.entry["address"]
            for each in parsed.resources
            if each.address in parsed.entries and _gets_new_values(each)
        ]
        return not moving or unplanned.isdisjoint(self._may_read(moving, parsed))

    def _may_read(self, addresses: Collection[str], parsed: ParsedPlan) -> set[str]:
        """Return what may read these. The plan doesn't say what is in a local or a whole module."""
        inside = [without_keys(address) for address in addresses]
        opaque = [
            name
            for name in self._index.needed_by
            if "local" in name.split(".") or any(each.startswith(f"{name}.") for each in inside)
        ]
        return parsed.graph.downstream([*inside, *opaque])


def _has_undecided_value(resource: Resource) -> bool:
    return bool(code.undecided(resource.entry, {"expressions": resource.expressions}))


def _gets_new_values(resource: Resource) -> bool:
    """Whether its change does more than bring back what the state's outputs were made from."""
    unknown = any_true(resource.entry["change"].get("after_unknown"))
    return unknown or not equivalent(resource.recorded, resource.wanted)
