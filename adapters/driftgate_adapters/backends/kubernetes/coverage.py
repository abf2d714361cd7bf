"""Saying what a scan didn't compare."""

from collections.abc import Sequence

from driftgate_adapters.backends.kubernetes import lookup, rollout
from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.compare import Comparison, Declared
from driftgate_adapters.backends.kubernetes.drift import UncertainFields
from driftgate_adapters.backends.kubernetes.lookup import Presence
from driftgate_core.errors import BackendError
from driftgate_core.model.plan import Action, Change
from driftgate_core.model.survey import Gap
from driftgate_core.text import count, one_line, some


def failures(cluster: Cluster, declared: Declared, found: Comparison) -> list[Gap]:
    """Return the gaps that make the scan an error. Raise it if nothing else was compared."""
    files = [one_line(cluster.redactor.text(text)) for text in declared.unread.broken]
    objects = [Gap.failure(cluster.address(ref), why) for ref, why in found.errors.items()]
    if found.forbidden and not (found.seen or found.blocked or files or objects):
        raise BackendError(
            "This account is forbidden to read any of the declared objects. Let it get them."
        )
    if (files or objects) and not (found.seen or found.blocked):
        reasons = set(found.errors.values())
        for_all = len(objects) > 1 and len(reasons) == 1
        raise BackendError(
            "\n".join([*files, *(reasons if for_all else (gap.text for gap in objects))])
        )
    return [*(Gap(text, failed=True) for text in files), *objects]


def gaps_of(
    cluster: Cluster, declared: Declared, found: Comparison, uncertain: UncertainFields
) -> list[Gap]:
    """Return the gaps that aren't errors."""
    outdated = [
        f"{count(pods, 'pod')} of {cluster.address(ref)}, kept on an earlier template"
        for ref, item in found.live.items()
        if (pods := rollout.outdated_pods(item))
    ]
    texts = [
        *sorted(outdated),
        *uncertain.sentences(),
        *sorted(found.skipped),
        *declared.unread.sentences(),
    ]
    if twice := sorted(map(cluster.address, declared.versions)):
        texts.append(f"which form is meant of what the chart renders twice: {some(twice, 3)}")
    if found.estimated:
        texts.append("what admission would change, since this account may not make dry runs")
    return [
        *(Gap(cluster.redactor.text(text)) for text in texts),
        *(
            Gap(f"{address}, which this account may not read", address)
            for address in sorted(map(cluster.address, found.forbidden))
        ),
    ]


async def check_uncompared(
    cluster: Cluster, drifted: Sequence[Change], declared: Declared, found: Comparison, source: str
) -> tuple[list[str], list[Gap]]:
    """Check the findings that weren't compared.

    Return the addresses whose object is gone, and gaps for the rest.
    """
    handled = set(map(cluster.address, (*found.seen, *found.errors, *found.forbidden)))
    gone, gaps = list[str](), list[Gap]()
    # A scan that compared nothing must not count as having covered anything.
    for change in drifted if found.seen else ():
        if change.address in handled:
            continue
        if declared.unread.may_declare(change.address):
            text = f"{change.address}, which may be in a file that wasn't read"
            gaps.append(Gap(text, change.address))
            continue
        if change.action is Action.CREATE:
            continue
        presence, _ = await lookup.find(cluster, change.address)
        if presence is Presence.GONE:
            gone.append(change.address)
        else:
            state = "is still there" if presence is Presence.THERE else "can't be read"
            text = f"{change.address}, which has left {source} and {state}"
            gaps.append(Gap(text, change.address))
    return gone, gaps
