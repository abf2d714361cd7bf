"""A project's declared services against its containers."""

import json
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from driftgate_adapters import nesting, process
from driftgate_adapters.infra.compose.settings import ComposeSettings
from driftgate_adapters.infra.observing import Observing, observed
from driftgate_adapters.infra.settings import Provisions, locate, require_paths
from driftgate_core.errors import BackendError
from driftgate_core.model.plan import Action, Cause, Change, Diff
from driftgate_core.model.survey import Survey
from driftgate_core.model.symptom import Symptom
from driftgate_core.ports import Session
from driftgate_core.text import clip, one_line

Json = dict[str, Any]

# An error about a line of an env file quotes that line.
_QUOTED_LINE = re.compile(
    r"(?<=unterminated quoted value).*|(?<=in variable name).*|(?<=Invalid template).*", re.I
)


class ComposeBackend:
    def __init__(self, settings: ComposeSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        yield Project(self._settings, self._provisions)


def _image(name: str) -> str:
    """One spelling for each image."""
    name = name.removeprefix("docker.io/").removeprefix("library/")
    return name if re.search(r"[:@][^/]*$", name) else f"{name}:latest"


class Project(Observing):
    def __init__(self, settings: ComposeSettings, provisions: Provisions) -> None:
        require_paths(settings.path)
        self._settings, self._digest = settings, provisions.digest
        self._env, self._redactor = settings.tool_environment(provisions, ("COMPOSE_",))
        names = [settings.binary] if settings.binary else ["docker-compose", "docker"]
        found = locate(names, self._env)[0]
        self._command = [found] if "compose" in found.rpartition("/")[2] else [found, "compose"]
        self._command += [f"--file={each}" for each in settings.files]
        self._command += [f"--profile={each}" for each in settings.profiles]
        self._command += [f"--project-name={settings.project}"] * bool(settings.project)

    async def _run(self, *args: str) -> str:
        settings = self._settings
        ended = await process.run(
            [*self._command, *args, "--format=json"],
            cwd=settings.path,
            env=self._env,
            timeout=settings.timeout,
        )
        if ended.code:
            said = self._redactor.text(_QUOTED_LINE.sub(" (withheld)", ended.stderr.strip()))
            raise BackendError(f"compose {args[0]} failed: {clip(said, 1500)}")
        return ended.stdout

    async def plan(self, only: Sequence[str] = ()) -> Survey:
        config = nesting.load_json(await self._run("config"), "The Compose file")
        services: dict[str, Json] = config.get("services") or {}
        self._redactor.learn_named(services)
        listed = await self._run("ps", "--all", "--no-trunc")
        containers = [json.loads(line) for line in listed.splitlines() if line.strip()]
        containers = [it for it in containers if "compose.oneoff=True" not in it["Labels"]]
        changes, symptoms = [], list[Symptom]()
        for name in sorted({*services, *(each["Service"] for each in containers)}):
            own = [each for each in containers if each["Service"] == name]
            address = one_line(f"service/{name}")
            if found := self._difference(services.get(name), own):
                action, diffs, note = found
                fingerprint = self._digest(address, action, diffs)
                changes.append(Change(address, action, Cause.UNKNOWN, fingerprint, diffs, note))
            unwell = [
                it for it in own if it["State"] == "restarting" or it.get("Health") == "unhealthy"
            ]
            if unwell and name in services:
                evidence = tuple(one_line(f"{it['Name']}: {it['Status']}") for it in unwell)
                symptoms.append(Symptom(address, "unhealthy container", evidence))
        plan = observed(changes, "Compose", "the Compose file", self._digest)
        seen = frozenset(one_line(f"service/{it}") for it in services)
        return Survey(plan, seen, symptoms=tuple(symptoms), health_seen=seen, complete=True)

    def _difference(
        self, service: Json | None, own: list[Json]
    ) -> tuple[Action, tuple[Diff, ...], str] | None:
        up = [each for each in own if each["State"] in ("running", "restarting")]
        if service is None:
            return (Action.DELETE, (), "it runs, but isn't declared") if up else None
        wanted = service.get("scale", (service.get("deploy") or {}).get("replicas", 1))
        if wanted and not own:
            return Action.CREATE, (), "it has no container"
        # A job that has done its work isn't meant to be running.
        is_job = service.get("restart", "no") in ("no", "on-failure") and not service.get("ports")
        done = [it for it in own if is_job and it["State"] == "exited" and not it["ExitCode"]]
        diffs = [Diff("running", str(len(up)), str(wanted))] * (len(up + done) != wanted)
        diffs += dict.fromkeys(diff for each in up for diff in self._diffs(service, each))
        stopped = "; ".join(f"{it['Name']}: {it['Status']}" for it in own if it not in up + done)
        return (Action.UPDATE, tuple(diffs), one_line(stopped)) if diffs else None

    def _diffs(self, service: Json, container: Json) -> Iterator[Diff]:
        def shown(text: str) -> str:
            return one_line(self._redactor.text(text))

        if "image" in service and _image(service["image"]) != _image(container["Image"]):
            yield Diff("image", shown(container["Image"]), shown(service["image"]))
        published = {
            f"{it['PublishedPort']}:{it['TargetPort']}/{it['Protocol']}"
            for it in container.get("Publishers") or ()
        }
        for port in service.get("ports") or ():
            mapping = f"{port.get('published')}:{port['target']}/{port.get('protocol', 'tcp')}"
            if str(port.get("published")).isdigit() and mapping not in published:
                yield Diff("ports", None, shown(mapping))
