"""Syncing Argo CD applications, and waiting until they are in sync and healthy."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta

from driftgate_adapters.backends._shared.polling import until
from driftgate_adapters.backends.argocd.api import Argo
from driftgate_adapters.backends.argocd.reading import Application, is_skipped, ref_of
from driftgate_adapters.backends.argocd.settings import ArgoSettings
from driftgate_adapters.backends.kubernetes.objects import Json, dig
from driftgate_adapters.web.client import Unreachable
from driftgate_core.errors import BackendError, Unsettled
from driftgate_core.model.plan import Action
from driftgate_core.model.proposal import Step
from driftgate_core.ports.backend import Journal, VerifyResult
from driftgate_core.text import some

_STEPS = {"Synced": Step.DONE, "Pruned": Step.DONE, "SyncFailed": Step.FAILED}
# How long to look for a sync whose request got no answer.
_IN_DOUBT = timedelta(seconds=30)


async def _poll(obstacle: Callable[[], Awaitable[str | None]], timeout: timedelta) -> None:
    """Poll through outages. A sync goes on while Argo CD's API is away."""

    async def obstacle_or_outage() -> str | None:
        try:
            return await obstacle()
        except Unreachable as outage:
            return str(outage)

    await until(obstacle_or_outage, timeout)


class _Operation:
    """One application's sync. A random marker tells it from other people's."""

    def __init__(self, argo: Argo, app: Application, journal: Journal) -> None:
        self._argo, self._app, self._journal = argo, app, journal
        self._marker = {"name": "driftgate", "value": secrets.token_hex(8)}
        self._planned = {app.address(write.ref) for write in app.writes}
        self._state: Json | None = None

    async def run(self, timeout: timedelta) -> Json | None:
        """Sync the application, and return its last state. None if a later operation hides that."""
        await self._start()
        for address in self._planned:
            self._journal.step(address, Step.STARTED)
        try:
            await _poll(self._why_unfinished, timeout)
        except (asyncio.CancelledError, Unsettled):
            with suppress(BackendError):
                await self._terminate()
            raise
        return self._state

    async def _terminate(self) -> None:
        """Stop the sync. Argo CD would stop whichever is running, so check that it is this one."""
        if not await self._why_not_listed():
            await self._argo.terminate(self._app.name)

    async def _start(self) -> None:
        app = self._app
        request: Json = {
            "prune": any(write.action is Action.DELETE for write in app.writes),
            "infos": [self._marker],
            # Argo CD would otherwise try a failed sync again by itself.
            "retryStrategy": {"limit": 0},
        }
        if app.has_several_sources:
            positions = list(range(1, len(app.revisions) + 1))
            request |= {"revisions": app.revisions, "sourcePositions": positions}
        else:
            request["revision"] = app.revisions[0]
        try:
            await self._argo.sync(app.name, request)
        except Unreachable as outage:
            # It may have arrived, so it is never sent again.
            try:
                await _poll(self._why_not_listed, _IN_DOUBT)
            except Unsettled:
                raise BackendError(
                    f"{outage} No sync of {app.name} was seen to begin. Check it in Argo CD."
                ) from None

    def _is_ours(self, operation: Json | None) -> bool:
        return self._marker in (dig(operation, "info") or ())

    async def _why_not_listed(self) -> str | None:
        now = await self._argo.application(self._app.name)
        operations = (now.get("operation"), dig(now, "status", "operationState", "operation"))
        return None if any(map(self._is_ours, operations)) else "Argo CD doesn't list the sync."

    async def _why_unfinished(self) -> str | None:
        name = self._app.name
        now = await self._argo.application(name)
        state = dig(now, "status", "operationState") or {}
        if not self._is_ours(state.get("operation")):
            if self._is_ours(now.get("operation")):
                return "Argo CD hasn't begun the sync."
            self._state = None
            return None
        self._state = state
        for result in dig(state, "syncResult", "resources") or ():
            address = self._app.address(ref_of(result))
            if address in self._planned and result.get("status") in _STEPS:
                self._journal.step(address, _STEPS[result["status"]])
        if state["phase"] not in ("Running", "Terminating"):
            return None
        message = self._argo.quote(state.get("message") or "no detail")
        if message.startswith("waiting for pruning confirmation"):
            raise Unsettled(
                f"The sync of {name} is {message}, because of Prune=confirm. driftgate has asked "
                "Argo CD to stop it. Sync it there, and confirm the pruning."
            )
        return f"the sync is still running ({message})."


class Sync:
    """Applies and verifies one plan."""

    def __init__(self, argo: Argo, settings: ArgoSettings, syncing: Sequence[Application]) -> None:
        self._argo, self._settings, self._syncing = argo, settings, syncing
        self._end_unknown: list[str] = []

    async def apply(self, journal: Journal) -> None:
        lines = []
        for app in self._syncing:
            state = await _Operation(self._argo, app, journal).run(self._settings.timeout)
            if state is None:
                self._end_unknown.append(app.name)
                continue
            lines.append(f"{app.name}: {self._argo.quote(state.get('message'))}")
            journal.output("\n".join(lines))
            if state["phase"] != "Succeeded":
                raise BackendError(f"The sync ended {state['phase']}. {lines[-1]}")

    async def verify(self) -> VerifyResult:
        if self._end_unknown:
            raise Unsettled(
                f"Another operation has followed the sync of {some(self._end_unknown)}, so Argo CD "
                "no longer says how it ended. Check the application's history there."
            )
        await _poll(self._why_not_ready, self._settings.rollout_timeout)
        return VerifyResult()

    async def _why_not_ready(self) -> str | None:
        for synced in self._syncing:
            now = Application(synced.name, await self._argo.application(synced.name, refresh=True))
            if not now.is_compared:
                return f"Argo CD has compared nothing of {now.name}."
            if any(_should_be_in_sync(resource, synced) for resource in now.not_synced):
                return f"{now.name} is {now.status('sync', 'status')}."
            if (health := now.status("health", "status")) != "Healthy":
                headline = f"{now.name} is {health or 'of unknown health'}."
                return "\n".join([headline, *now.health_problems(self._argo)][:6])
        return None


def _should_be_in_sync(resource: Json, synced: Application) -> bool:
    ref = ref_of(resource)
    if ref in synced.never_in_sync:
        # The fresh plan that follows judges it.
        return False
    if any(write.ref == ref for write in synced.writes):
        return True
    return not (resource.get("requiresPruning") or is_skipped(resource))
