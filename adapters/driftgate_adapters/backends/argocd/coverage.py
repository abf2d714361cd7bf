"""What a look at some applications has seen, and what it hasn't."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from driftgate_adapters.backends.argocd.api import Argo
from driftgate_adapters.backends.argocd.reading import Application, ref_of
from driftgate_adapters.backends.kubernetes.objects import dig
from driftgate_core.model.address import Address
from driftgate_core.model.finding import Finding
from driftgate_core.model.plan import Action, Change
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.model.symptom import Kind


def application_of(address: str) -> str:
    return Address(address).owner


def _unjudged(app: Application, planned: Collection[str]) -> Iterator[Gap]:
    """The resources that are neither in sync nor in the plan."""
    writes = {app.address(write.ref) for write in app.writes}
    for resource in app.resources:
        address = app.address(ref_of(resource))
        if address in planned:
            continue
        if address in writes:
            why = "wasn't asked for" if app.can_be_pinned else "is left to Argo CD's own sync"
        elif resource.get("requiresPruning"):
            why = "has left git and is not to be pruned"
        elif not app.is_right(resource):
            why = "Argo CD hasn't compared"
        else:
            continue
        yield Gap(f"{address}, which {why}", address)


def _dropped(app: Application, earlier: Sequence[Finding]) -> Iterator[tuple[str, Gap | None]]:
    """Argo CD lists what it tracks until that is gone, or until a setting excludes its kind."""
    listed = {app.address(ref_of(resource)) for resource in app.resources}
    conditions = dig(app.whole, "status", "conditions") or ()
    excludes = any(each.get("type") == "ExcludedResourceWarning" for each in conditions)
    for change in (each.subject for each in earlier if isinstance(each.subject, Change)):
        if application_of(change.address) == app.name and change.address not in listed:
            if excludes:
                text = f"{change.address}, which Argo CD's settings may exclude"
                yield change.address, Gap(text, change.address)
            elif change.action is not Action.CREATE:
                yield change.address, None


async def survey_of(
    argo: Argo,
    apps: Sequence[Application],
    missed: Mapping[str, str],
    planned: Collection[str],
    earlier: Sequence[Finding],
) -> Survey:
    """All of a survey but its plan."""
    gaps = [Gap.failure(name, why) for name, why in missed.items()]
    seen, health_seen = set[str](), set[str]()
    unwell = {finding.name: finding for finding in earlier if finding.kind is Kind.SYMPTOM}
    for app in apps:
        synced = (ref_of(each) for each in app.resources if app.is_right(each))
        seen.update(map(app.address, (*synced, *(write.ref for write in app.writes))))
        gaps += _unjudged(app, planned)
        for address, gap in _dropped(app, earlier):
            if gap:
                gaps.append(gap)
            else:
                seen.add(address)
        # Progressing, Missing and Suspended don't say whether it has recovered.
        health = app.status("health", "status") or "Unknown"
        if health in ("Healthy", "Degraded"):
            health_seen.add(app.name)
        elif app.name in unwell or health == "Unknown":
            hidden = unwell[app.name].address if app.name in unwell else None
            gaps.append(Gap(argo.quote(f"the health of {app.name}, which is {health}"), hidden))
    looked_at = {*missed, *(app.name for app in apps)}
    for name in sorted({application_of(finding.name) for finding in earlier} - looked_at):
        if await argo.is_deleted(name):
            health_seen.add(name)
            if any(it.kind is Kind.DRIFT and application_of(it.name) == name for it in earlier):
                gaps.append(Gap(f"what the deleted application {name} left behind", name))
        else:
            gaps.append(Gap(f"{name}, which is no longer among the target's applications", name))
    return Survey(
        plan=None,
        seen=frozenset(seen),
        gaps=tuple(gaps),
        symptoms=tuple(symptom for app in apps for symptom in app.unwell),
        health_seen=frozenset(health_seen),
        complete=True,
    )
