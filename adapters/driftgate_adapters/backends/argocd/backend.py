"""The Argo CD backend. The plan is Argo CD's diff, and the apply is a sync to that revision."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from driftgate_adapters.backends._shared.locations import track_locations
from driftgate_adapters.backends._shared.polling import until
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.argocd import coverage, reading
from driftgate_adapters.backends.argocd.api import Argo, open_argo
from driftgate_adapters.backends.argocd.reading import Application
from driftgate_adapters.backends.argocd.settings import ArgoSettings
from driftgate_adapters.backends.kubernetes import plans
from driftgate_adapters.backends.kubernetes.objects import SHAPE_ERRORS, Json, dig
from driftgate_core.errors import BackendError, Unsettled
from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from driftgate_core.model.plan import Action, Cause, Change, Plan
from driftgate_core.model.proposal import Step
from driftgate_core.ports.backend import Journal, PlanResult, Prepared, Session, VerifyResult
from driftgate_core.text import some

_REVERT_NOTE = (
    "There is no automatic revert: revert the commit, or roll back in Argo CD's history. "
    "The receipt keeps the overwritten values, except secrets."
)
_STEPS = {"Synced": Step.DONE, "Pruned": Step.DONE, "SyncFailed": Step.FAILED}


class ArgoBackend:
    def __init__(self, settings: ArgoSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        async with open_argo(self._settings, self._provisions) as argo:
            yield Session(_Applications(argo, self._settings, self._provisions).plan)


def _prunes(app: Application) -> bool:
    return any(write.action is Action.DELETE for write in app.writes)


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
    return replace(app, writes=writes if app.can_be_pinned else [])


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
        sync = _Sync(self._argo, self._settings, syncing)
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


class _Sync:
    """Syncs the applications of one plan, and waits until they are in sync and healthy."""

    def __init__(self, argo: Argo, settings: ArgoSettings, syncing: Sequence[Application]) -> None:
        self._argo, self._settings, self._syncing = argo, settings, syncing

    async def apply(self, journal: Journal) -> None:
        lines = []
        for app in self._syncing:
            operation = await self._sync(app, journal)
            lines.append(f"{app.name}: {self._argo.quote(operation.get('message'))}")
            journal.output("\n".join(lines))
            if operation["phase"] != "Succeeded":
                raise BackendError(f"The sync ended {operation['phase']}. {lines[-1]}")

    async def _sync(self, app: Application, journal: Journal) -> Json:
        marker = {"name": "driftgate", "value": secrets.token_hex(8)}
        # Argo CD would otherwise try a failed sync again by itself.
        request: Json = {"prune": _prunes(app), "infos": [marker], "retryStrategy": {"limit": 0}}
        if app.resource_json["spec"].get("sources"):
            positions = list(range(1, len(app.revisions) + 1))
            request |= {"revisions": app.revisions, "sourcePositions": positions}
        else:
            request["revision"] = app.revisions[0]
        planned, operation = {app.address(write.ref) for write in app.writes}, dict[str, Json]()

        async def unfinished() -> str | None:
            state = dig(await self._argo.application(app.name), "status", "operationState") or {}
            if marker not in (dig(state, "operation", "info") or ()):
                return "Argo CD hasn't begun the sync."
            operation.update(state)
            for result in dig(state, "syncResult", "resources") or ():
                address = app.address(reading.ref_of(result))
                if address in planned and result.get("status") in _STEPS:
                    journal.step(address, _STEPS[result["status"]])
            return (
                "the sync is still running."
                if state["phase"] in ("Running", "Terminating")
                else None
            )

        await self._argo.sync(app.name, request)
        for address in planned:
            journal.step(address, Step.STARTED)
        try:
            await until(unfinished, self._settings.timeout)
        except (asyncio.CancelledError, Unsettled):
            with suppress(BackendError):
                await self._argo.terminate(app.name)
            raise
        return operation

    async def verify(self) -> VerifyResult:
        async def why_not_ready() -> str | None:
            for synced in self._syncing:
                now = Application(
                    synced.name, await self._argo.application(synced.name, refresh=True)
                )
                if not now.is_compared:
                    return f"Argo CD has compared nothing of {now.name}."
                planned = {write.ref for write in synced.writes}
                # The fresh plan that follows judges those that are never in sync.
                differing = [
                    resource
                    for resource in now.resources
                    if resource.get("status") != "Synced"
                    and reading.ref_of(resource) not in synced.never_in_sync
                ]
                # What was deliberately not pruned keeps an application OutOfSync.
                if any(
                    reading.ref_of(resource) in planned or not resource.get("requiresPruning")
                    for resource in differing
                ):
                    return f"{now.name} is {now.status('sync', 'status')}."
                if (health := now.status("health", "status")) != "Healthy":
                    return "\n".join(
                        [
                            f"{now.name} is {health or 'of unknown health'}.",
                            *now.health_problems(self._argo),
                        ][:6]
                    )
            return None

        await until(why_not_ready, self._settings.rollout_timeout)
        return VerifyResult()
