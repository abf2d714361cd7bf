"""The Kubernetes API of one cluster."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

import aiohttp
import tenacity

from driftgate_adapters import nesting
from driftgate_adapters.backends.kubernetes.kubectl import Kubectl
from driftgate_adapters.backends.kubernetes.objects import Json, Ref, dig
from driftgate_adapters.web.client import read_body
from driftgate_core.errors import BackendError
from driftgate_core.text import clip

MANAGER = "driftgate"
_MAX_CONCURRENT_CALLS = 16
_CALL_SECONDS = 60
# The server ends each watch after this long, which tells a quiet connection from a dead one.
_WATCH_SECONDS = 60
_TRIES_WHEN_BUSY = 5
# A refusal can quote a whole object before it gives its reason.
_WHOLE_VALUE = re.compile(r'(?<=Invalid value: )"?[\w.&\[\]]*\{.*\}\]?"?: ', re.S)


class Denied(BackendError):
    """The server refused a request. Unlike the error's text, `raw_message` isn't redacted."""

    def __init__(self, text: str, status: int, body: Json) -> None:
        super().__init__(text)
        self.status, self.raw_message = status, str(body.get("message"))
        self.fields = [str(cause.get("field")) for cause in dig(body, "details", "causes") or ()]


class Cluster:
    def __init__(self, http: aiohttp.ClientSession, kubectl: Kubectl) -> None:
        self._http, self._slots = http, asyncio.Semaphore(_MAX_CONCURRENT_CALLS)
        self.redactor, self.default_namespace, self.server = (
            kubectl.redactor,
            kubectl.namespace,
            kubectl.server,
        )
        self.context, self._kubectl = kubectl.context, kubectl
        self._served: dict[str, asyncio.Future[Json | None]] = {}

    def address(self, ref: Ref) -> str:
        return ref.address(self.default_namespace)

    async def _send(
        self, method: str, path: str, body: Any, query: Mapping[str, str]
    ) -> tuple[int, bytes]:
        # The server takes `force` only with a server-side apply.
        patch = "apply-patch+yaml" if "force" in query else "merge-patch+json"
        kind = f"application/{patch}" if method == "PATCH" else "application/json"
        try:
            async with (
                self._slots,
                self._http.request(
                    method,
                    f"http://localhost{path}",
                    params=query,
                    data=None if body is None else json.dumps(body),
                    headers={"Content-Type": kind, "Accept": "application/json"},
                    allow_redirects=False,
                ) as response,
            ):
                return response.status, await read_body(response, "The cluster")
        except (aiohttp.ClientError, TimeoutError):
            raise await self._no_answer() from None

    async def _no_answer(self) -> BackendError:
        await self._kubectl.require_proxy()
        return BackendError(self.redactor.text(f"The cluster at {self.server} didn't answer."))

    async def call(self, method: str, path: str, body: Any = None, **query: str) -> Json:
        # For an eviction, 429 means that a disruption budget forbids it.
        tries = 1 if path.endswith("/eviction") else _TRIES_WHEN_BUSY
        send = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_result(lambda sent: sent[0] == 429),
            wait=tenacity.wait_incrementing(start=1, increment=1),
            stop=tenacity.stop_after_attempt(tries),
        ).wraps(self._send)
        try:
            status, raw = await send(method, path, body, query)
        except tenacity.RetryError as error:
            status, raw = error.last_attempt.result()
        if status < 300:
            return _parsed(raw)
        raise self._error(status, _parsed(raw), path, body)

    def _error(self, status: int, answer: Json, path: str, body: Any = None) -> BackendError:
        message = clip(self.redactor.text(_WHOLE_VALUE.sub("", str(answer.get("message")))), 600)
        if status == 401 or (status >= 500 and answer.get("kind") != "Status"):
            where = self.redactor.text(self.server)
            return BackendError(f"Can't use the cluster at {where}: {message or f'HTTP {status}'}")
        denied = Denied(message, status, answer)
        if body and re.search("/secrets(/|$)", path) and status != 403:
            # The server's message can quote a value, or the whole object.
            fields = ", ".join(denied.fields) or "no field named"
            denied.args = (f"The server refused it: {answer.get('reason')} ({fields}).",)
        return denied

    async def _get_if_found(self, path: str) -> Json | None:
        try:
            return await self.call("GET", path)
        except Denied as denied:
            if denied.status == 404:
                return None
            raise

    async def _discover(self, path: str) -> Json | None:
        if path not in self._served:
            self._served[path] = asyncio.ensure_future(self._get_if_found(path))
        return await asyncio.shield(self._served[path])

    async def api_versions(self) -> Sequence[str]:
        groups = dig(await self._discover("/apis"), "groups")
        if not groups:
            raise BackendError("The cluster lists no API groups.")
        return [
            "v1",
            *(version["groupVersion"] for group in groups for version in group["versions"]),
        ]

    async def resources(self, api_version: str) -> Sequence[Json]:
        listed = dig(await self._discover(_base(api_version)), "resources") or ()
        return [resource for resource in listed if "/" not in resource["name"]]

    async def resource(self, api_version: str, kind: str) -> Json | None:
        """Return the server's description of a kind, or None if it doesn't have that kind."""
        return next(
            (
                resource
                for resource in await self.resources(api_version)
                if resource["kind"] == kind
            ),
            None,
        )

    def forget_kinds(self) -> None:
        self._served.clear()

    async def path(self, ref: Ref, *, named: bool = True) -> str:
        resource = await self.resource(ref.api_version, ref.kind)
        if resource is None:
            text = f"The cluster has no kind {ref.kind} in {ref.api_version}."
            raise Denied(self.redactor.text(text), 404, {})
        within = ["namespaces", ref.namespace] if ref.namespace and resource["namespaced"] else []
        steps = [*within, resource["name"], *([ref.name] if named else [])]
        if {"", ".", ".."} & set(steps):
            raise Denied("That isn't a valid name for an object.", 400, {})
        return "/".join([_base(ref.api_version), *(quote(step, ":") for step in steps)])

    async def get(self, ref: Ref) -> Json | None:
        if await self.resource(ref.api_version, ref.kind) is None:
            return None
        return await self._get_if_found(await self.path(ref))

    async def read_log(self, pod: Ref, seconds: float, **query: str) -> bytes:
        path = f"{await self.path(pod)}/log"
        try:
            async with asyncio.timeout(seconds):
                status, raw = await self._send("GET", path, None, query)
        except TimeoutError:
            raise BackendError("The pod's node didn't answer.") from None
        if status >= 300:
            raise self._error(status, _parsed(raw), path)
        return raw

    async def list_with_version(self, collection: Ref, **query: str) -> tuple[list[Json], str]:
        """List the objects of a kind, with the resource version to watch them from."""
        path = await self.path(collection, named=False)
        kind = {"apiVersion": collection.api_version, "kind": collection.kind}
        items: list[Json] = []
        while True:
            page = await self.call("GET", path, limit="500", **query)
            items += ({**item, **kind} for item in page["items"] or ())
            if not (more := dig(page, "metadata", "continue")):
                return items, dig(page, "metadata", "resourceVersion") or ""
            query = {**query, "continue": more}

    async def watch(
        self, collection: Ref, version: str, on_open: Callable[[], None], **query: str
    ) -> AsyncGenerator[tuple[str, Json], None]:
        """Yield the type and object of each event after that version, until the server ends it."""
        path = await self.path(collection, named=False)
        query |= {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(_WATCH_SECONDS),
        }
        timeout = aiohttp.ClientTimeout(sock_read=_WATCH_SECONDS * 1.5)
        try:
            async with self._http.get(
                f"http://localhost{path}", params=query, timeout=timeout, allow_redirects=False
            ) as response:
                if response.status >= 300:
                    answer = _parsed(await read_body(response, "The cluster"))
                    raise self._error(response.status, answer, path)
                on_open()
                async for line in _lines(response):
                    # An event that can't be read may have part of a Secret, so it isn't quoted.
                    if not isinstance(item := (event := _parsed(line)).get("object"), dict):
                        raise BackendError("The cluster sent an event that can't be read.")
                    if event["type"] == "ERROR":
                        raise self._error(item.get("code", 500), item, path)
                    yield event["type"], item
        except (aiohttp.ClientError, TimeoutError):
            raise await self._no_answer() from None

    async def list(
        self, api_version: str, kind: str, namespace: str = "", **query: str
    ) -> list[Json]:
        """List the objects of a kind. With no namespace, list them in all namespaces."""
        items, _ = await self.list_with_version(Ref(api_version, kind, namespace, ""), **query)
        return items

    async def write(
        self, method: str, ref: Ref, body: Json, *, dry_run: bool = False, manager: str = MANAGER
    ) -> Json:
        """Create with POST, or send a merge patch."""
        options = {"fieldManager": manager, "fieldValidation": "Strict"}
        path = await self.path(ref, named=method != "POST")
        return await self.call(
            method, path, body, **options, **({"dryRun": "All"} if dry_run else {})
        )

    async def try_applying(self, ref: Ref, body: Json, *, manager: str) -> None:
        """Make a dry run of a forced server-side apply."""
        options = {"fieldManager": manager, "force": "true", "dryRun": "All"}
        await self.call("PATCH", await self.path(ref), body, **options)

    async def identity(self) -> str:
        """Identify the cluster by its address and, if it may be read, the UID of kube-system.

        The address alone can come to point at another cluster.
        """
        try:
            system = await self.get(Ref("v1", "Namespace", "", "kube-system"))
        except Denied:
            system = None
        return f"{self.server} {dig(system, 'metadata', 'uid')}"

    @property
    def location(self) -> str:
        """The namespace and server, redacted so that they may be stored and shown."""
        return f"namespace {self.default_namespace} of {self.redactor.text(self.server)}"


def _parsed(raw: bytes) -> Json:
    try:
        return dict(nesting.load_json(raw, "The cluster's answer"))
    except (ValueError, TypeError):
        return {"message": raw.decode(errors="replace").strip()}


async def _lines(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """Yield a response's lines. One object can be longer than aiohttp lets a line be."""
    rest = b""
    async for chunk in response.content.iter_any():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in filter(bytes.strip, lines):
            yield line


def _base(api_version: str) -> str:
    return ("/apis/" if "/" in api_version else "/api/") + quote(api_version)


@asynccontextmanager
async def connect(kubectl: Kubectl) -> AsyncIterator[Cluster]:
    await kubectl.pin()
    timeout = aiohttp.ClientTimeout(total=_CALL_SECONDS)
    async with (
        kubectl.proxy() as socket,
        aiohttp.ClientSession(
            connector=aiohttp.UnixConnector(str(socket), limit=0), timeout=timeout
        ) as http,
    ):
        yield Cluster(http, kubectl)
