"""Running `kubectl` for one target: choosing its cluster, reading its manifests, and proxying."""

import asyncio
import base64
import json
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path

from driftgate_adapters import nesting
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.kubernetes.objects import Json, dig
from driftgate_adapters.backends.kubernetes.settings import ClusterSettings
from driftgate_adapters.files import LFS_POINTER
from driftgate_adapters.process import runner
from driftgate_adapters.process.paths import locate, require_paths
from driftgate_adapters.process.tool import Tool
from driftgate_core.errors import BackendError

# Inherited, these would point Helm at another cluster or namespace than kubectl's.
_UNWANTED = ("HELM_KUBE", "HELM_NAMESPACE", "HELM_DEBUG")
# The start of a value that was made from a Git LFS pointer, in a ConfigMap and in a Secret.
_LFS_POINTERS = (f'"{LFS_POINTER}\\noid ', f'"{base64.b64encode(LFS_POINTER.encode()).decode()}')
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
# Where an error quotes the input, which may be a Secret.
_QUOTED_INPUT = re.compile(
    r"""(?<=missing in )'\{.*|map\[.*|\{\\*".*|&\w*[.\w]*\{.*|(?<=literal source).*"""
    r"""|(?<=from the file ).*"""
    r"""|(?<=utf8 bytes).*|(?<=is not a valid key name).*|`[^`]*`|(?<=unknown anchor ).*""",
    re.S,
)


def without_input(message: str) -> str:
    if "secret" in message.lower():
        message = re.sub(r"(?s)(?<=Invalid value).*|(?<=, got).*", " (withheld)", message)
    return _QUOTED_INPUT.sub(" (withheld)", message)


class Kubectl:
    def __init__(self, settings: ClusterSettings, provisions: Provisions) -> None:
        self.env, self.redactor = settings.tool_environment(provisions, _UNWANTED)
        self._path, self._timeout = locate([settings.kubectl], self.env)[0], settings.timeout
        require_paths(settings.kubeconfig)
        if settings.kubeconfig:
            self.env["KUBECONFIG"] = str(settings.kubeconfig)
        self.context, self.namespace, self.server = settings.context, settings.namespace or "", ""
        self._proxy: asyncio.Task[str] | None = None

    async def _run(
        self,
        *args: str,
        timeout: timedelta | None = None,
        on_line: Callable[[str], None] | None = None,
    ) -> str:
        context = [f"--context={self.context}"] if self.context else []
        timeout = timeout or self._timeout
        tool = Tool([self._path, *context], Path("/"), self.env, timeout, self.redactor)
        finished = await tool.run(*args, on_line=on_line)
        if finished.code:
            reason = without_input(finished.stderr.strip().removeprefix("error: "))
            raise tool.failure("kubectl", reason)
        return finished.stdout

    async def pin(self) -> None:
        """Pin one context, so that someone's `use-context` can't redirect the calls that follow."""
        config = json.loads(await self._run("config", "view", "--output=json"))
        name = self.context or config.get("current-context")
        contexts = {each["name"]: each["context"] for each in config.get("contexts") or ()}
        clusters = {each["name"]: each["cluster"] for each in config.get("clusters") or ()}
        if name in contexts:
            self.context, self.server = name, dig(clusters, contexts[name].get("cluster"), "server")
            self.namespace = self.namespace or contexts[name].get("namespace", "")
        elif name:
            raise BackendError(
                f"The kubeconfig has no context “{name}”. Check the target's context."
            )
        else:
            self.server = self.env.get("KUBERNETES_SERVICE_HOST", "")
        if not self.server:
            raise BackendError("No cluster is chosen. Set the target's kubeconfig and context.")
        self.namespace = self.namespace or "default"

    async def read(self, path: Path) -> list[Json]:
        """Return the objects in a file, a folder or a Kustomization, just as kubectl reads them."""
        require_paths(path)
        kustomized = any((path / name).is_file() for name in KUSTOMIZATIONS)
        # A comma would split the path, unless it is quoted as in CSV.
        quoted = '"' + str(path).replace('"', '""') + '"'
        source = [f"--kustomize={path}"] if kustomized else [f"--filename={quoted}", "--recursive"]
        try:
            printed = await self._run(
                "patch", "--local", "--type=json", "--patch=[]", "-ojson", *source
            )
        except BackendError as error:
            if re.search("no objects passed|recognized file extensions", str(error)):
                return []
            raise
        if any(start in printed for start in _LFS_POINTERS):
            raise BackendError(
                f"{path.name} has a file that is only Git LFS's pointer. Run “git lfs pull”."
            )
        return list(_documents(printed, f"A manifest in {path.name}"))

    @asynccontextmanager
    async def proxy(self) -> AsyncIterator[Path]:
        """Run `kubectl proxy` on a socket in a private folder. kubectl does the authentication."""
        async with runner.scratch(for_socket=True) as folder:
            socket, up = folder / "api", asyncio.Event()
            serving = self._proxy = asyncio.create_task(
                self._run(
                    "proxy",
                    f"--unix-socket={socket}",
                    "--append-server-path",
                    "--reject-paths=^$",
                    timeout=timedelta(days=1),
                    on_line=lambda _: up.set(),
                )
            )
            serving.add_done_callback(lambda _: up.set())
            try:
                await up.wait()
                if serving.done():
                    serving.result()
                yield socket
            finally:
                serving.cancel()
                with suppress(asyncio.CancelledError, BackendError):
                    await serving

    async def require_proxy(self) -> None:
        """Raise why the proxy has ended, if it has. Its socket closes before that is known."""
        if proxy := self._proxy:
            await asyncio.wait([proxy], timeout=1)
            if proxy.done() and not proxy.cancelled():
                proxy.result()


def _documents(printed: str, what: str) -> Iterator[Json]:
    decoder, position, blank = json.JSONDecoder(), 0, re.compile(r"\S")
    while start := blank.search(printed, position):
        try:
            document, position = decoder.raw_decode(printed, start.start())
        except RecursionError:
            raise nesting.TooDeep(what) from None
        nesting.require_shallow(document, what)
        yield document
