"""The client for Argo CD's API.

An application is named NAME or, outside Argo CD's own namespace, NAMESPACE/NAME.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import tenacity
import yarl

from driftgate_adapters import nesting
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.argocd.settings import ArgoSettings
from driftgate_adapters.backends.kubernetes.kubectl import without_input
from driftgate_adapters.backends.kubernetes.objects import Json, dig, name_of
from driftgate_adapters.web.client import Client, Unreachable, open_client
from driftgate_core.errors import BackendError
from driftgate_core.text import clip, one_line

TOKEN = "ARGOCD_AUTH_TOKEN"
_HINTS = {
    401: f" Check {TOKEN}.",
    # Argo CD also answers 403 for an application that doesn't exist.
    403: " Check the application's name, and the token's permissions.",
}
# The answers of a proxy or a server that may work again in a moment.
_UNAVAILABLE = (429, 502, 503, 504)
_READ_ATTEMPTS = 3


class _NotFound(BackendError):
    pass


class Argo:
    def __init__(self, client: Client, settings: ArgoSettings, provisions: Provisions) -> None:
        self._client, self._settings = client, settings
        env, self.redactor = settings.tool_environment(provisions)
        shared = "" if TOKEN in provisions.private else provisions.variables.get(TOKEN, "")
        self._token = (env.get(TOKEN) or shared).strip()
        self.redactor.learn(self._token)
        if not self._token:
            raise BackendError(f"Set {TOKEN}, or name another variable with env_from.{TOKEN}.")

    def quote(self, message: object) -> str:
        return clip(one_line(self.redactor.text(without_input(str(message)))), 400)

    async def _call(
        self, method: str, name: str, *segments: str, body: Any = None, **query: str
    ) -> Json:
        namespace, _, short_name = name.rpartition("/")
        url = yarl.URL(self._settings.url).joinpath(
            "api", "v1", "applications", *filter(None, [short_name, *segments])
        )
        if namespace:
            (query if body is None else body)["appNamespace"] = namespace
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        status, raw = await self._client.request(
            method, str(url.with_query(query)), headers=headers, body=body
        )
        if status in _UNAVAILABLE:
            raise Unreachable(f"{url.host} answered HTTP {status}.")
        try:
            answer = dict(nesting.load_json(raw, "Argo CD's answer"))
        except (ValueError, TypeError):
            raise BackendError(
                f"{url.host} answered HTTP {status}, and not as Argo CD's API does. Check the url."
            ) from None
        if status != 200:
            message = self.quote(answer.get("message") or f"HTTP {status}")
            failure = _NotFound if status == 404 else BackendError
            raise failure(f"Argo CD answered “{message}”.{_HINTS.get(status, '')}")
        return answer

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(Unreachable),
        stop=tenacity.stop_after_attempt(_READ_ATTEMPTS),
        wait=tenacity.wait_exponential(multiplier=0.2),
        reraise=True,
    )
    async def _read(self, name: str, *segments: str, **query: str) -> Json:
        return await self._call("GET", name, *segments, **query)

    async def names(self) -> list[str]:
        settings = self._settings
        if settings.applications:
            return sorted(set(settings.applications))
        query = {"projects": settings.project, "selector": settings.selector}
        listed = await self._read("", **{key: value for key, value in query.items() if value})
        names = []
        for item in listed.get("items") or ():
            namespace, controller_namespace = (
                dig(item, "metadata", "namespace"),
                dig(item, "status", "controllerNamespace"),
            )
            # Older servers ignore a filter that they know by another name.
            if settings.project in (None, dig(item, "spec", "project")):
                prefix = "" if controller_namespace in (None, namespace) else f"{namespace}/"
                names.append(prefix + name_of(item))
        if not names:
            raise BackendError("No application matches. Check the target's project and selector.")
        return sorted(names)

    async def application(self, name: str, *, refresh: bool = False) -> Json:
        return await self._read(name, **({"refresh": "normal"} if refresh else {}))

    async def is_deleted(self, name: str) -> bool:
        """Whether Argo CD answers 404 for the application.

        A refusal proves nothing: it is also the answer for one that the token may not read.
        """
        try:
            await self.application(name)
        except BackendError as error:
            return isinstance(error, _NotFound)
        return False

    async def differences(self, name: str) -> list[Json]:
        return list((await self._read(name, "managed-resources")).get("items") or ())

    async def manifests(self, name: str) -> list[Json]:
        listed = (await self._read(name, "manifests")).get("manifests") or ()
        return [item for each in listed if (item := nesting.load_json(each, "A manifest"))]

    async def sync(self, name: str, request: Json) -> None:
        await self._call("POST", name, "sync", body=request)

    async def terminate(self, name: str) -> None:
        await self._call("DELETE", name, "operation")


@asynccontextmanager
async def open_argo(settings: ArgoSettings, provisions: Provisions) -> AsyncIterator[Argo]:
    async with open_client(settings, provisions.variables) as client:
        yield Argo(client, settings, provisions)
