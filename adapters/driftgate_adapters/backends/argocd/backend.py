"""The Argo CD backend. The plan is Argo CD's diff, and the apply is a sync to that revision."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from driftgate_adapters.backends._shared.locations import track_locations
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.argocd import coverage, reading
from driftgate_adapters.backends.argocd.api import Argo, open_argo
from driftgate_adapters.backends.argocd.reading import Application
from driftgate_adapters.backends.argocd.settings import ArgoSettings
from driftgate_adapters.backends.argocd.sync import Sync
from driftgate_adapters.backends.kubernetes import plans
from driftgate_adapters.backends.kubernetes.objects import SHAPE_ERRORS
from driftgate_core.errors import BackendError
from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from driftgate_core.model.plan import Action, Cause, Change, Plan
from driftgate_core.ports.backend import PlanResult, Prepared, Session
from driftgate_core.text import some

_REVERT_NOTE = (
    "There is no automatic revert: revert the commit, or roll back in Argo CD's history. "
    "The receipt keeps the overwritten values, except secrets."
)


class ArgoBackend:
    def __init__(self, settings: ArgoSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        async with open_argo(self._settings, self._provisions) as argo:
            yield Session(_Applications(argo, self._settings, self._provisions).plan)


def _with_selected_writes(app: Application, only: Sequence[str]) -> Application:
    """Return the application with only the writes that its sync would make.

    A sync covers the whole application. Only the pruning can be left out.
    """
    drifted = [write for write in app.writes if write.cause is not Cause.KNOCK_ON]
    asked = [write for write in drifted if not only or app.address(write.ref) in only]
    prune = any(write.action is Action.DELETE for write in asked)
    writes = [
        write for write in app.writes if asked and (prune or write.action is not Action.DELETE)
    ]
    if prune:
        writes += app.extraneous
    return replace(app, writes=[] if app.why_not_synced_here else writes)


class _Applications:
    def __init__(self, argo: Argo, settings: ArgoSettings, provisions: Provisions) -> None:
        self._argo, self._settings = argo, settings
        self._provisions, self._digest = provisions, provisions.digest

    async def plan(self, only: Sequence[str] = ()) -> PlanResult:
        apps, errors = [], {}
        for name in await self._argo.names():
            try:
                apps.append(await reading.read(self._argo, name))
            except BackendError as error:
                errors[name] = str(error)
            except SHAPE_ERRORS:
                errors[name] = "Argo CD's answer isn't shaped like an application."
        if not apps:
            raise BackendError("\n".join(f"{name}: {why}" for name, why in errors.items()))
        syncing = [app for each in apps if (app := _with_selected_writes(each, only)).writes]
        plan = self._build_plan(syncing, tuple(only)) if syncing else None
        memory, planned = self._provisions.memory, plan.addresses if plan else ()
        earlier = await memory.open_findings()
        survey = await coverage.survey_of(self._argo, apps, errors, set(planned), earlier)
        edits = {address: by for app in syncing for address, by in app.changed_by.items()}
        destinations = {app.name: self._argo.quote(app.destination) for app in apps}
        survey = await track_locations(
            replace(survey, plan=plan, edits=edits),
            memory,
            lambda address: destinations.get(coverage.application_of(address)),
        )
        if plan is None:
            return PlanResult(survey)
        sync = Sync(self._argo, self._settings, syncing)
        prepared = Prepared(
            plan,
            apply=sync.apply,
            verify=sync.verify,
            snapshot=plan.current_values,
            ignore_rule=_ignore_rule,
        )
        return PlanResult(survey, prepared)

    def _build_plan(self, apps: Sequence[Application], only: tuple[str, ...]) -> Plan:
        redactor = self._argo.redactor
        changes = [
            plans.change_of(write, app.address(write.ref), redactor, self._provisions)
            for app in apps
            for write in app.writes
        ]
        destroys = any(change.action.destroys for change in changes)
        # A sync can leave out the pruning, but nothing else.
        safe = [
            app.address(write.ref)
            for app in apps
            if all(write.action is not Action.REPLACE for write in app.writes)
            for write in app.writes
            if not write.action.destroys
        ]
        envelope = Envelope(
            Reversibility.IRREVERSIBLE if destroys else Reversibility.RECOVERABLE,
            Impact.TENANT if apps[1:] else Impact.SERVICE,
        )
        pinned = [
            f"{app.name} to {', '.join(commit[:12] for commit in app.revisions)}" for app in apps
        ]
        facts = [
            (
                app.name,
                app.resource_json["spec"],
                app.revisions,
                plans.digest_of(app.writes),
                app.unchecked,
                app.secret_versions,
            )
            for app in apps
        ]
        return Plan(
            changes=tuple(changes),
            envelope=envelope,
            digest=self._digest(self._settings.url, facts),
            tool="Argo CD",
            source="git",
            revert=("What is deleted loses its data.", _REVERT_NOTE)
            if destroys
            else (_REVERT_NOTE,),
            unchecked=tuple(text for app in apps for text in app.unchecked),
            only=only,
            safe=tuple(safe) if destroys else (),
            reach=self._argo.quote(f"Argo CD syncs the whole of {some(pinned)}."),
        )


def _ignore_rule(changes: Sequence[Change]) -> str:
    return "If something else owns these, list them in the application's ignoreDifferences."
