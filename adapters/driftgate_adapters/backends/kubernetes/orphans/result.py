"""What one scan learned of the objects that left the manifests."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.objects import Ref
from driftgate_adapters.backends.kubernetes.orphans import removal
from driftgate_adapters.backends.kubernetes.orphans.removal import Removal
from driftgate_adapters.backends.kubernetes.plans import Draft
from driftgate_core.model.plan import Change
from driftgate_core.model.survey import Gap, Survey


@dataclass
class Orphans:
    # In the order to delete them.
    removals: list[Removal] = field(default_factory=list)
    # The orphans that mustn't or can't be deleted. Each one's note says why.
    held: list[Change] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    # The addresses of open findings that are seen to be orphans no longer.
    settled: set[str] = field(default_factory=set)
    # All that may still be there, for the watch.
    refs: set[Ref] = field(default_factory=set)

    @property
    def addresses(self) -> set[str]:
        """The addresses that it speaks of, besides the removals'."""
        hidden = (gap.address for gap in self.gaps if gap.address)
        return {*self.settled, *hidden, *(change.address for change in self.held)}

    def others_among(self, cluster: Cluster, drifted: Sequence[Change]) -> list[Change]:
        """Return the open findings that it says nothing of."""
        own = self.addresses | {cluster.address(each.ref) for each in self.removals}
        return [change for change in drifted if change.address not in own]

    def _chosen(self, cluster: Cluster, only: Collection[str]) -> dict[str, Removal]:
        chosen: dict[str, Removal] = {}
        for each in self.removals:
            address = cluster.address(each.ref)
            if (not only or address in only) and each.only_with <= chosen.keys():
                chosen[address] = each
        # A revert has no namespace to create them in.
        emptied = {each.ref.name for each in chosen.values() if each.ref.kind == "Namespace"}
        return {
            address: replace(each, copy=None) if each.ref.namespace in emptied else each
            for address, each in chosen.items()
        }

    def added_to_draft(self, cluster: Cluster, draft: Draft, only: Collection[str]) -> Draft:
        """Return the draft with the removals that were asked for, after its own writes."""
        chosen = list(self._chosen(cluster, only).values())
        return replace(
            draft,
            writes=[*draft.writes, *chosen],
            caution=" ".join(filter(None, [draft.caution, removal.caution(cluster, chosen)])),
            revert_notes=[*draft.revert_notes, *removal.revert_notes(cluster, chosen)],
        )

    def added_to_survey(self, cluster: Cluster, survey: Survey, only: Collection[str]) -> Survey:
        chosen = self._chosen(cluster, only)
        left_out = (at for each in self.removals if (at := cluster.address(each.ref)) not in chosen)
        return replace(
            survey,
            seen=survey.seen.union(self.settled, chosen, (each.address for each in self.held)),
            unmanaged=(*survey.unmanaged, *self.held),
            gaps=(
                *survey.gaps,
                *self.gaps,
                *(Gap(f"{address}, which wasn't asked for", address) for address in left_out),
            ),
        )
