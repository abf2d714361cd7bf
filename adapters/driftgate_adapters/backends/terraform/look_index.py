"""What a whole plan leaves for narrow looks, so that they know what else to plan."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from driftgate_adapters.backends.terraform import children, graph
from driftgate_adapters.backends.terraform.document import Json, without_keys
from driftgate_adapters.backends.terraform.survey import ParsedPlan
from driftgate_adapters.files import in_thread
from driftgate_adapters.stored_keys import from_stored, pin_keys, to_stored
from driftgate_core.model.memo import Memo
from driftgate_core.ports.backend import Memory
from driftgate_core.steps import giving_way

# The memo's address. No resource has one like it.
_MEMO = "(narrow looks)"
# With more addresses than this, the whole root is planned.
MOST_TARGETS = 200


@dataclass(frozen=True)
class LookIndex:
    """It has only addresses, as they are shown, and keyed hashes."""

    basis: str
    # The resources, outputs and deferred reads that the whole plan had something to do for.
    pending: Sequence[str]
    secret_holders: Sequence[str]
    data_sources: Sequence[str]
    outputs: Sequence[str]
    # By keyless address: its managed instances, and what depends on it directly.
    instances: Mapping[str, Sequence[str]]
    needed_by: Mapping[str, Sequence[str]]
    # For each ID, name or ARN: the resources that have it, and so may declare a part of its owner.
    # Many resources can share a name, so each list is kept once.
    referrers: Sequence[Sequence[str]]
    # By address: the indexes of its own names in `referrers`.
    names: Mapping[str, Sequence[int]]

    @classmethod
    def of(cls, whole: ParsedPlan) -> "LookIndex":
        instances, names, indexes = defaultdict(list), defaultdict(list), dict[str, int]()
        referring = children.by_mentioned_text(whole.resources)
        for resource in giving_way(whole.resources):
            instances[without_keys(resource.entry["address"])].append(resource.address)
            for name in sorted(children.names_of(resource)):
                if any(address != resource.address for address in referring.get(name, ())):
                    names[resource.address].append(indexes.setdefault(name, len(indexes)))
        return cls(
            basis=whole.basis,
            pending=sorted(whole.pending),
            secret_holders=sorted(whole.secret_holders),
            data_sources=sorted(whole.data_sources),
            outputs=sorted(each for each in whole.survey.seen if each.startswith("output.")),
            instances=dict(instances),
            needed_by=whole.graph.edges(),
            referrers=[sorted(islice(referring[name], MOST_TARGETS + 1)) for name in indexes],
            names=dict(names),
        )

    def managed(self, addresses: Collection[str]) -> set[str]:
        return {each for group in self.instances.values() for each in group if each in addresses}

    def around(self, addresses: Iterable[str]) -> set[str]:
        """Return these with their possible children, and all that may change with them."""
        found = set(addresses)
        dependents = graph.downstream(self.needed_by, found)
        return found.union(
            *(self.referrers[index] for each in found for index in self.names.get(each, ())),
            *(self.instances.get(each, ()) for each in dependents),
        )


pin_keys(
    LookIndex,
    "basis pending secret_holders data_sources outputs instances needed_by referrers names",
)


def among(remembered: Mapping[str, Memo]) -> LookIndex | None:
    memo = remembered.get(_MEMO)
    return from_stored(LookIndex, memo.data) if memo else None


async def remember(memory: Memory, remembered: Mapping[str, Memo], whole: ParsedPlan) -> None:
    def changed() -> dict[str, Json]:
        index = LookIndex.of(whole)
        return {} if index == among(remembered) else {_MEMO: to_stored(index)}

    await memory.remember(await in_thread(changed))
