"""What a whole plan leaves for narrow looks, so that they know what else to plan."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from driftgate_adapters.backends.terraform import children, graph
from driftgate_adapters.backends.terraform.document import without_keys
from driftgate_adapters.backends.terraform.survey import ParsedPlan
from driftgate_adapters.files import in_thread
from driftgate_adapters.stored_keys import from_stored, pin_keys, to_stored
from driftgate_core.ports.backend import Memory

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
    # By address: the resources that have its ID, name or ARN, and so may declare a part of it.
    referrers: Mapping[str, Sequence[str]]

    @classmethod
    def of(cls, whole: ParsedPlan) -> "LookIndex":
        instances, referrers = defaultdict(list), {}
        referring = children.by_mentioned_text(whole.resources)
        for resource in whole.resources:
            instances[without_keys(resource.entry["address"])].append(resource.address)
            found = {
                address
                for name in children.names_of(resource)
                for address in islice(referring.get(name, ()), MOST_TARGETS + 1)
            }
            if others := sorted(found - {resource.address}):
                referrers[resource.address] = others
        return cls(
            basis=whole.basis,
            pending=sorted(whole.pending),
            secret_holders=sorted(whole.secret_holders),
            data_sources=sorted(whole.data_sources),
            outputs=sorted(each for each in whole.survey.seen if each.startswith("output.")),
            instances=dict(instances),
            needed_by=whole.graph.edges(),
            referrers=referrers,
        )

    def managed(self, addresses: Collection[str]) -> set[str]:
        return {each for group in self.instances.values() for each in group if each in addresses}

    def around(self, addresses: Iterable[str]) -> set[str]:
        """Return these with their possible children, and all that may change with them."""
        found = set(addresses)
        dependents = graph.downstream(self.needed_by, found)
        return found.union(
            *(self.referrers.get(each, ()) for each in found),
            *(self.instances.get(each, ()) for each in dependents),
        )


pin_keys(
    LookIndex, "basis pending secret_holders data_sources outputs instances needed_by referrers"
)


async def recall(memory: Memory) -> LookIndex | None:
    memo = (await memory.recall()).get(_MEMO)
    return from_stored(LookIndex, memo.data) if memo else None


async def remember(memory: Memory, whole: ParsedPlan) -> None:
    index = await in_thread(LookIndex.of, whole)
    if index != await recall(memory):
        await memory.remember({_MEMO: to_stored(index)})
