"""Running `helm`, 3 or 4, for one release."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from driftgate_adapters.backends.helm.settings import HelmSettings
from driftgate_adapters.backends.kubernetes.kubectl import Kubectl, without_input
from driftgate_adapters.backends.kubernetes.objects import Json, parse_time
from driftgate_adapters.process import runner
from driftgate_adapters.process.paths import locate
from driftgate_adapters.process.tool import Tool
from driftgate_core.errors import BackendError
from driftgate_core.text import clip


@dataclass(frozen=True)
class Revision:
    number: int
    status: str
    chart: str
    # Not redacted. After a failure it quotes the server, which may quote a Secret.
    description: str
    updated: datetime | None


class Helm:
    def __init__(self, settings: HelmSettings, kubectl: Kubectl) -> None:
        self._settings, self._kubectl = settings, kubectl
        path = locate([settings.binary], kubectl.env)[0]
        self._tool = Tool([path], Path("/"), kubectl.env, settings.timeout, kubectl.redactor)

    def quote(self, message: str) -> str:
        return clip(self._kubectl.redactor.text(without_input(message)), 1500)

    async def _run(self, *command: str, args: tuple[str, ...] = ()) -> str:
        kubectl, release = self._kubectl, self._settings.release
        context = [f"--kube-context={kubectl.context}"] if kubectl.context else []
        finished = await self._tool.run(
            *command, release, *args, f"--namespace={kubectl.namespace}", *context
        )
        if "release: not found" in finished.stderr:
            raise BackendError(
                f"There is no release “{release}” in {kubectl.namespace}. Check both names."
            )
        if finished.code:
            message = finished.stderr.rpartition("Error: ")[2].strip()
            raise self._tool.failure(f"helm {command[0]}", without_input(message))
        return finished.stdout

    async def history(self) -> list[Revision]:
        """Return the release's revisions, oldest first."""
        listed = json.loads(await self._run("history", args=("--output=json",)))
        return [
            Revision(
                entry["revision"],
                entry["status"],
                entry["chart"],
                entry["description"],
                parse_time(entry["updated"]),
            )
            for entry in sorted(listed, key=lambda entry: entry["revision"])
        ]

    async def objects(self, revision: int, part: str = "manifest") -> list[Json]:
        """Return the objects of a revision's manifest or hooks, as they were rendered then."""
        text = await self._run("get", part, args=(f"--revision={revision}",))
        if not text.strip():
            return []
        async with runner.scratch() as folder:
            (folder / "release.yaml").write_text(text, encoding="utf-8")
            return await self._kubectl.read(folder / "release.yaml")

    async def applies_server_side(self, revision: int) -> bool:
        """Whether Helm made the revision with server-side apply.

        Helm 4 does, unless it was told not to or took the release over from Helm 3.
        """
        metadata = await self._run(
            "get", "metadata", args=(f"--revision={revision}", "--output=json")
        )
        return bool(json.loads(metadata).get("applyMethod") == "ssa")

    async def roll_back(self, revision: int) -> str:
        force = ["--force-conflicts"] if await self.applies_server_side(revision) else []
        timeout = f"--timeout={max(1, self._settings.rollout_timeout.total_seconds()):.0f}s"
        return self.quote(await self._run("rollback", args=(str(revision), timeout, *force)))
