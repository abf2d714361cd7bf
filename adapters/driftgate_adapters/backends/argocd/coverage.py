"""Working out what a scan of Argo CD applications covered, and its gaps."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from driftgate_adapters.backends.argocd.api import Argo
from driftgate_adapters.backends.argocd.reading import Application, is_skipped, ref_of
from driftgate_adapters.backends.kubernetes.objects import dig
from driftgate_core.model.address import Address
from driftgate_core.model.finding import Finding
from driftgate_core.model.plan import Action, Change
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.model.symptom import Kind


def application_of(address: str) -> str:
    return Address(address).owner


def _unplanned_gaps(app: Application, planned: Collection[str]) -> Iterator[Gap]:
    """Yield a gap for each resource that is neither in sync nor in the plan."""
    writes = {app.address(write.ref) for write in app.writes}
    for resource in app.resources:
        address = app.address(ref_of(resource))
        if address in planned:
            continue
        if address in writes:
            why = "is left to Argo CD's own sync" if app.why_not_synced_here else "wasn't asked for"
        elif resource.get("requiresPruning"):
            why = "has left git and is not to be pruned"
        elif is_skipped(resource):
            why = "Argo CD skips"
        elif not app.is_in_sync(resource):
            why = "Argo CD hasn't compared"
        else:
            continue
        yield Gap(f"{address}, which {why}", address)


def _unlisted_drift(
    app: Application, earlier: Sequence[Finding]
) -> Iterator[tuple[str, Gap | None]]:
    """Yield the address of each drift finding that is no longer listed, with its gap if any.

    Argo CD lists what it tracks until that is gone, or until a setting excludes its kind.
    """
    listed = {app.address(ref_of(resource)) for resource in app.resources}
    every = dig(app.resource_json, "status", "resources") or ()
    hooks = {app.address(ref_of(each)) for each in every if each.get("hook") and each.get("name")}
    conditions = dig(app.resource_json, "status", "conditions") or ()
    excludes = any(each.get("type") == "ExcludedResourceWarning" for each in conditions)
    for change in (each.subject for each in earlier if isinstance(each.subject, Change)):
        if application_of(change.address) == app.name and change.address not in listed:
            if change.address in hooks:
                text = f"{change.address}, which Argo CD takes for a hook"
                yield change.address, Gap(text, change.address)
            elif excludes:
                text = f"{change.address}, which Argo CD's settings may exclude"
                yield change.address, Gap(text, change.address)
            elif change.action is not Action.CREATE:
                yield change.address, None


async def survey_of(
    argo: Argo,
    apps: Sequence[Application],
    errors: Mapping[str, str],
    planned: Collection[str],
    earlier: Sequence[Finding],
) -> Survey:
    """Build the survey of these applications, without its plan."""
    gaps = [Gap.failure(name, why) for name, why in errors.items()]
    seen, health_seen = set[str](), set[str]()
    open_symptoms = {finding.name: finding for finding in earlier if finding.kind is Kind.SYMPTOM}
    for app in apps:
        synced = (ref_of(each) for each in app.resources if app.is_in_sync(each))
        seen.update(map(app.address, (*synced, *(write.ref for write in app.writes))))
        gaps += _unplanned_gaps(app, planned)
        for address, gap in _unlisted_drift(app, earlier):
            if gap:
                gaps.append(gap)
            else:
                seen.add(address)
        # Progressing, Missing and Suspended don't say whether it has recovered.
        health = app.status("health", "status") or "Unknown"
        if health in ("Healthy", "Degraded"):
            health_seen.add(app.name)
        elif app.name in open_symptoms or health == "Unknown":
            hidden = open_symptoms[app.name].address if app.name in open_symptoms else None
            gaps.append(Gap(argo.quote(f"the health of {app.name}, which is {health}"), hidden))
    scanned = {*errors, *(app.name for app in apps)}
    for name in sorted({application_of(finding.name) for finding in earlier} - scanned):
        if await argo.is_deleted(name):
            health_seen.add(name)
            if any(
                finding.kind is Kind.DRIFT and application_of(finding.name) == name
                for finding in earlier
            ):
                gaps.append(Gap(f"what the deleted application {name} left behind", name))
        else:
            gaps.append(Gap(f"{name}, which is no longer among the target's applications", name))
    return Survey(
        plan=None,
        seen=frozenset(seen),
        gaps=tuple(gaps),
        symptoms=tuple(symptom for app in apps for symptom in app.found_symptoms),
        health_seen=frozenset(health_seen),
        complete=True,
    )
