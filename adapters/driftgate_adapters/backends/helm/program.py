"""Running `helm`, 3 or 4, for one release."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from driftgate_adapters.backends.helm.post_renderer import Pinned, post_renderer
from driftgate_adapters.backends.helm.settings import HelmSettings
from driftgate_adapters.backends.kubernetes.kubectl import Kubectl, without_input
from driftgate_adapters.backends.kubernetes.objects import Json, parse_time
from driftgate_adapters.process import runner
from driftgate_adapters.process.paths import locate
from driftgate_adapters.process.tool import Tool
from driftgate_core.errors import BackendError
from driftgate_core.text import clip

# How Helm describes a revision that failed, or that never ended.
_UNFINISHED = re.compile(
    r'(Release|Upgrade|Rollback) ".*?" failed|Preparing upgrade$|Initial install underway$'
)


class NoRelease(BackendError):
    """Helm has no record of the release."""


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

    async def _run(
        self, *command: str, args: Sequence[str] = (), env: Mapping[str, str] | None = None
    ) -> str:
        kubectl, release = self._kubectl, self._settings.release
        context = [f"--kube-context={kubectl.context}"] if kubectl.context else []
        tool = replace(self._tool, env={**self._tool.env, **(env or {})})
        finished = await tool.run(
            *command, release, *args, f"--namespace={kubectl.namespace}", *context
        )
        if "release: not found" in finished.stderr:
            raise NoRelease(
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
                _status(entry),
                entry["chart"],
                entry["description"],
                parse_time(entry["updated"]),
            )
            for entry in sorted(listed, key=lambda entry: entry["revision"])
        ]

    async def objects(self, revision: int, part: str = "manifest") -> list[Json]:
        """Return the objects of a revision's manifest or hooks, as they were rendered then."""
        return await self.parse(await self.text(revision, part))

    async def text(self, revision: int, part: str) -> str:
        return await self._run("get", part, args=(f"--revision={revision}",))

    async def values(self, revision: int) -> Json:
        """Return the values that a revision was given, without the chart's own."""
        args = (f"--revision={revision}", "--output=json")
        return json.loads(await self._run("get", "values", args=args)) or {}

    async def parse(self, text: str) -> list[Json]:
        """Return the objects in a rendered manifest."""
        if not text.strip():
            return []
        async with runner.scratch() as folder:
            (folder / "release.yaml").write_text(text, encoding="utf-8")
            return await self._kubectl.read(folder / "release.yaml")

    async def pull(self, chart: str, version: str, folder: Path) -> None:
        """Download a chart's archive into a folder."""
        repository, _, name = chart.rpartition("/")
        source = [f"--repo={repository}", "--", name] if chart.startswith("http") else ["--", chart]
        finished = await self._tool.run(
            "pull", f"--version={version}", f"--destination={folder}", *source
        )
        if finished.code:
            reason = finished.stderr.rpartition("Error: ")[2]
            raise self._tool.failure(f"helm pull of {name} {version}", reason)

    async def dry_run(self, chart: Path, values: Sequence[Path], *, lookups: bool = True) -> Json:
        """Return the record of the revision that an upgrade would make."""
        mode = "server" if lookups else "client"
        args = (*_upgrade_args(chart, values), f"--dry-run={mode}", "--output=json")
        return _record(await self._run("upgrade", args=args))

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
        args = (str(revision), self._hook_timeout(), *force)
        return self.quote(await self._run("rollback", args=args))

    def _hook_timeout(self) -> str:
        return f"--timeout={max(1, self._settings.rollout_timeout.total_seconds()):.0f}s"

    async def upgrade(
        self, chart: Path, values: Sequence[Path], pinned: Pinned | None, after: int | None
    ) -> None:
        """Upgrade the release from a revision, or install it.

        What Helm prints is dropped, since a chart's notes may have a password.
        """
        is_helm_3 = (await self._tool.run("version", "--short")).stdout.startswith("v3")
        server_side = not is_helm_3 and (after is None or await self.applies_server_side(after))
        args = [*_upgrade_args(chart, values), self._hook_timeout()]
        args += ["--force-conflicts"] if server_side else []
        async with post_renderer(pinned, is_helm_3=is_helm_3) as (flags, env):
            await self._run("upgrade", args=(*args, *flags), env=env)


def _status(entry: Json) -> str:
    """A rollback that fails marks the revision before it as superseded, even one that failed."""
    has_failed = entry["status"] == "superseded" and _UNFINISHED.match(entry["description"])
    return "failed" if has_failed else entry["status"]


def _upgrade_args(chart: Path, values: Sequence[Path]) -> list[str]:
    # A comma would split the path, unless it is quoted as in CSV.
    files = ('--values="' + str(path).replace('"', '""') + '"' for path in values)
    # Given no values, Helm would otherwise use those of the last revision again.
    return [str(chart), *files, "--install", "--reset-values"]


def _record(printed: str) -> Json:
    """Read a release's record, which is the last line. Helm may say something before it."""
    record: Json = json.loads(printed.strip().rpartition("\n")[2])
    return record
