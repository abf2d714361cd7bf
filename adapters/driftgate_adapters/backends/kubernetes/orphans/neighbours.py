"""Asking whether an object that left one target's manifests has moved to another's."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends._shared.workspace import workspace
from driftgate_adapters.backends.kubernetes import manifests
from driftgate_adapters.backends.kubernetes.kubectl import Kubectl
from driftgate_adapters.backends.kubernetes.manifests import Unread
from driftgate_adapters.backends.kubernetes.objects import SHAPE_ERRORS, Ref
from driftgate_adapters.backends.kubernetes.orphans.inventory import (
    Entry,
    Inventory,
    Place,
    may_be_same,
)
from driftgate_adapters.backends.kubernetes.settings import KubernetesSettings
from driftgate_core.errors import BackendError


class Claim(Enum):
    NONE = auto()
    POSSIBLE = auto()
    CERTAIN = auto()


@dataclass(frozen=True)
class Neighbour:
    """Another target that may be on the same cluster."""

    # For people. A channel mustn't learn the names of other environments' targets.
    label: str
    inventory: Inventory
    # What its manifests declare now. None if none can be read from here.
    declared: list[Ref] | None
    unread: Unread

    def claim_on(self, entry: Entry, here: Place) -> Claim:
        own = [each for each in self.inventory.entries if each.left_at is None]
        has_seen_it = any(each.uid == entry.uid for each in own)
        if has_seen_it and not self.declared:
            return Claim.CERTAIN
        if self.declared is None:
            # A server with other credentials may scan it.
            was_read_since = entry.left_at is not None and self.inventory.read_at > entry.left_at
            return Claim.NONE if was_read_since else Claim.POSSIBLE
        if not any(may_be_same(entry.ref, ref) for ref in self.declared):
            may_declare = self.unread.may_declare(entry.ref.address(here.namespace))
            return Claim.POSSIBLE if may_declare else Claim.NONE
        if has_seen_it:
            return Claim.CERTAIN
        has_its_own = any(may_be_same(entry.ref, each.ref) for each in own)
        is_elsewhere = has_its_own and self.inventory.place.server != here.server
        return Claim.NONE if is_elsewhere else Claim.POSSIBLE


async def _declared(
    settings: KubernetesSettings, provisions: Provisions, namespace: str
) -> tuple[list[Ref] | None, Unread]:
    # Reading manifests needs none of that target's credentials for its cluster.
    reader = settings.model_copy(update={"env_command": None, "kubeconfig": None, "context": None})
    try:
        async with workspace(reader, provisions) as ready:
            assert isinstance(ready.target, KubernetesSettings), "a checkout changes only paths"
            objects, unread = await manifests.read(Kubectl(reader, provisions), ready.target.path)
        refs = [replace(ref, namespace=ref.namespace or namespace) for ref in map(Ref.of, objects)]
    except (BackendError, OSError, *SHAPE_ERRORS):
        return None, Unread()
    return refs, unread


async def read(own: Provisions, here: Place) -> list[Neighbour]:
    """Read the current manifests of every other target, unless it is on another cluster."""
    found = []
    for name, (settings, provisions) in sorted(own.configured.items()):
        if name == own.digest.target or not isinstance(settings, KubernetesSettings):
            continue
        inventory = Inventory.among(await provisions.memory.recall())
        if inventory.place.settings != settings.identity():
            inventory = Inventory()
        there = inventory.place
        if here.cluster and there.cluster and here.cluster != there.cluster:
            continue
        is_near = provisions.digest.environment == own.digest.environment
        label = f"the target {name}" if is_near else "a target in another environment"
        declared, unread = await _declared(
            settings, provisions, settings.namespace or there.namespace
        )
        found.append(Neighbour(label, inventory, declared, unread))
    return found
