"""Which resources depend on which."""

from collections import defaultdict
from collections.abc import Iterable

from driftgate_adapters.infra.terraform import document
from driftgate_adapters.infra.terraform.document import Json, without_keys


class Graph:
    """Over keyless addresses.

    The state's dependencies cross modules and locals. The code's references stop there, but are
    all there is for a resource that doesn't exist yet.
    """

    def __init__(self, plan: Json) -> None:
        self._needed_by: defaultdict[str, set[str]] = defaultdict(set)
        for resource in document.prior_resources(plan):
            for needed in resource.get("depends_on") or ():
                self._needed_by[without_keys(needed)].add(without_keys(resource["address"]))
        for address, (prefix, block) in document.declarations(plan).items():
            for name in [*document.references(block), *(block.get("depends_on") or ())]:
                parts = without_keys(name).split(".")
                needed = ".".join(parts[: 3 if parts[0] == "data" else 2])
                self._needed_by[prefix + needed].add(address)

    def downstream(self, addresses: Iterable[str]) -> set[str]:
        """Everything that depends on these, directly or not."""
        found: set[str] = set()
        todo = list({without_keys(address) for address in addresses})
        while todo:
            new = self._needed_by[todo.pop()] - found
            found |= new
            todo += new
        return found
