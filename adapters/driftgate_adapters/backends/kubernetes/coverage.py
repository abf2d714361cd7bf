"""Saying what a scan didn't compare."""

from collections.abc import Sequence

from driftgate_adapters.backends.kubernetes import lookup, rollout
from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.compare import Comparison
from driftgate_adapters.backends.kubernetes.drift import UncertainFields
from driftgate_adapters.backends.kubernetes.lookup import Presence
from driftgate_core.model.plan import Action, Change
from driftgate_core.model.survey import Gap
from driftgate_core.text import count


def gaps_of(cluster: Cluster, found: Comparison, uncertain: UncertainFields) -> list[Gap]:
    """Return the gaps that hide no whole object."""
    outdated = [
        f"{count(pods, 'pod')} of {cluster.address(ref)}, kept on an earlier template"
        for ref, item in found.live.items()
        if (pods := rollout.outdated_pods(item))
    ]
    texts = [*sorted(outdated), *uncertain.sentences(), *sorted(found.skipped)]
    return [Gap(cluster.redactor.text(text)) for text in texts]


async def check_uncompared(
    cluster: Cluster, drifted: Sequence[Change], found: Comparison, source: str
) -> tuple[list[str], list[Gap]]:
    """Check the findings that weren't compared.

    Return the addresses whose object is gone, and gaps for the rest.
    """
    handled = set(map(cluster.address, (*found.seen, *found.errors)))
    gone, gaps = list[str](), list[Gap]()
    # A scan that compared nothing must not count as having covered anything.
    for change in drifted if found.seen else ():
        if change.address in handled or change.action is Action.CREATE:
            continue
        presence, _ = await lookup.find(cluster, change.address)
        if presence is Presence.GONE:
            gone.append(change.address)
        else:
            state = "is still there" if presence is Presence.THERE else "can't be read"
            text = f"{change.address}, which has left {source} and {state}"
            gaps.append(Gap(text, change.address))
    return gone, gaps
