"""Which resources depend on which."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from driftgate_adapters.backends.terraform import document
from driftgate_adapters.backends.terraform.document import Json, without_keys


class Graph:
    """The dependency graph of a root, over addresses without instance keys.

    The state's dependencies cross locals. The code's references stop there, but are
    all there is for a resource that doesn't exist yet.
    """

    def __init__(self, plan: Json, shown: Callable[[str], str]) -> None:
        managed = (
            resource
            for resource in document.prior_resources(plan)
            if resource.get("mode") != "data"
        )
        self._shown = {each["address"]: shown(each["address"]) for each in managed}
        self._needed_by: defaultdict[str, set[str]] = defaultdict(set)
        for resource in document.prior_resources(plan):
            for needed in resource.get("depends_on") or ():
                self._needed_by[without_keys(needed)].add(without_keys(resource["address"]))
        for address, (prefix, block) in document.declarations(plan).items():
            self._link(prefix, [*document.references(block), *block.get("depends_on", ())], address)
        for prefix, module, arguments in document.modules(plan):
            for name, argument in arguments.items():
                caller = document.caller_of(prefix)
                self._link(caller, document.references(argument), f"{prefix}var.{name}")
            for name, output in (module.get("outputs") or {}).items():
                self._link(prefix, document.references(output), prefix + name)

    def _link(self, prefix: str, names: Iterable[str], dependent: str) -> None:
        for name in names:
            parts = without_keys(name).split(".")
            needed = ".".join(parts[: 3 if parts[0] in ("data", "ephemeral", "module") else 2])
            self._needed_by[prefix + needed].add(dependent)

    def dependents(self, addresses: Iterable[str], excluding: Collection[str] = ()) -> list[str]:
        """Return the displayed addresses of the resources in the state that depend on these."""
        affected = self.downstream(addresses)
        return sorted(
            shown
            for address, shown in self._shown.items()
            if address not in excluding and without_keys(address) in affected
        )

    def downstream(self, addresses: Iterable[str]) -> set[str]:
        """Return everything that depends on these, directly or not."""
        return downstream(self._needed_by, addresses)

    def edges(self) -> dict[str, list[str]]:
        """Return what depends directly on each address."""
        return {address: sorted(others) for address, others in self._needed_by.items()}


def downstream(needed_by: Mapping[str, Collection[str]], addresses: Iterable[str]) -> set[str]:
    found: set[str] = set()
    unvisited = list({without_keys(address) for address in addresses})
    while unvisited:
        new = set(needed_by.get(unvisited.pop(), ())) - found
        found |= new
        unvisited += new
    return found
