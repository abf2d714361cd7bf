"""The Compose backend, which compares a project's declared services with its containers."""

import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from driftgate_adapters import nesting
from driftgate_adapters.backends._shared.locations import track_locations
from driftgate_adapters.backends._shared.observe_only import observe_only_session, observed
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.compose.settings import ComposeSettings
from driftgate_adapters.process.paths import locate, require_paths
from driftgate_adapters.process.tool import Tool
from driftgate_core.model.plan import Action, Cause, Change, Diff
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.model.symptom import Symptom
from driftgate_core.ports.backend import Session
from driftgate_core.text import one_line

Json = dict[str, Any]

# An error about a line of an env file quotes that line.
_QUOTED_LINE = re.compile(
    r"(?<=unterminated quoted value).*|(?<=in variable name).*|(?<=Invalid template).*", re.I
)


_NOT_COMPARED = Gap(
    "the services' variables, volumes, commands and privileges, and undeclared ports"
)


class ComposeBackend:
    def __init__(self, settings: ComposeSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        yield observe_only_session(Project(self._settings, self._provisions).scan)


def _image(name: str) -> str:
    """Normalize an image's name, so that equal images compare equal."""
    name = name.removeprefix("docker.io/").removeprefix("library/")
    return name if re.search(r"[:@][^/]*$", name) else f"{name}:latest"


def _address(service: str) -> str:
    return one_line(f"service/{service}")


def _is_up(container: Json) -> bool:
    return container["State"] in ("running", "restarting", "paused")


def _has_finished(service: Json, container: Json) -> bool:
    """Whether the container is a job that has succeeded, and so isn't meant to be running."""
    is_job = service.get("restart", "no") in ("no", "on-failure") and not service.get("ports")
    return bool(is_job and container["State"] == "exited" and not container["ExitCode"])


def _is_unhealthy(container: Json) -> bool:
    return bool(container["State"] == "restarting" or container.get("Health") == "unhealthy")


def _is_healthy(service: Json, container: Json) -> bool:
    """Whether the container is healthy.

    One that has stopped, or whose health check hasn't passed yet, hasn't recovered.
    """
    running = container["State"] == "running"
    checked = container.get("Health") not in ("starting", "unhealthy")
    return (running and checked) or _has_finished(service, container)


class Project:
    def __init__(self, settings: ComposeSettings, provisions: Provisions) -> None:
        require_paths(settings.path)
        self._settings, self._digest, self._memory = settings, provisions.digest, provisions.memory
        env, self._redactor = settings.tool_environment(provisions, ("COMPOSE_",))
        names = [settings.binary] if settings.binary else ["docker-compose", "docker"]
        found = locate(names, env)[0]
        command = [found] if "compose" in found.rpartition("/")[2] else [found, "compose"]
        command += [f"--file={each}" for each in settings.files]
        command += [f"--profile={each}" for each in settings.profiles]
        if settings.project:
            command.append(f"--project-name={settings.project}")
        self._tool = Tool(command, settings.path, env, settings.timeout, self._redactor)

    async def _run(self, *args: str, flags: Sequence[str] = ()) -> str:
        finished = await self._tool.run(*flags, *args, "--format=json")
        if finished.code:
            reason = _QUOTED_LINE.sub(" (withheld)", finished.stderr.strip())
            raise self._tool.failure(f"compose {args[0]}", reason)
        return finished.stdout

    async def _config(self, *flags: str) -> Json:
        config: Json = nesting.load_json(await self._run("config", flags=flags), "The Compose file")
        self._redactor.learn_named(config.get("services") or {})
        return config

    async def _containers(self) -> dict[str, list[Json]]:
        """Return the project's containers, by the address of their service."""
        found: dict[str, list[Json]] = {}
        for line in filter(str.strip, (await self._run("ps", "--all", "--no-trunc")).splitlines()):
            container = nesting.load_json(line, "Compose's list of containers")
            if "compose.oneoff=True" not in container["Labels"]:
                found.setdefault(_address(container["Service"]), []).append(container)
        return found

    async def scan(self) -> Survey:
        config, containers = await self._config(), await self._containers()
        services = {
            _address(name): service for name, service in (config.get("services") or {}).items()
        }
        earlier = await self._memory.open_findings() if services else []
        others = {*containers, *(finding.name for finding in earlier)} - services.keys()
        everything = (await self._config("--profile=*")).get("services") if others else None
        inactive = others & set(map(_address, everything or ()))
        gaps = [
            Gap(f"{name}, whose profile isn't among the target's", name)
            for name in sorted(inactive)
        ]
        open_symptoms = {
            finding.name: finding.address
            for finding in earlier
            if isinstance(finding.subject, Symptom)
        }
        changes, symptoms = list[Change](), list[Symptom]()
        seen, health_seen = set[str](), set[str]()
        for address in sorted({*services, *others} - inactive):
            service, instances = services.get(address), containers.get(address, [])
            try:
                changes += self._changes(address, service, instances)
                unhealthy = [
                    one_line(f"{container['Name']}: {container['Status']}")
                    for container in instances
                    if _is_unhealthy(container)
                ]
                healthy = all(_is_healthy(service or {}, container) for container in instances)
            except (KeyError, TypeError, ValueError, AttributeError):
                gaps.append(
                    Gap.failure(address, "Compose describes it in a form that can't be read.")
                )
                continue
            if services:
                seen.add(address)
            if unhealthy and service is not None:
                symptoms.append(Symptom(address, "unhealthy container", tuple(unhealthy)))
            if healthy or (unhealthy and service is not None):
                health_seen.add(address)
            elif address in open_symptoms:
                text = f"the health of {address}, whose containers aren't all up and healthy"
                gaps.append(Gap(text, open_symptoms[address]))
        survey = Survey(
            plan=observed(changes, "Compose", "the Compose file", self._digest),
            seen=frozenset(seen),
            gaps=(*gaps, _NOT_COMPARED),
            symptoms=tuple(symptoms),
            health_seen=frozenset(health_seen),
            complete=True,
        )
        env = self._tool.env
        engine = env.get("DOCKER_HOST") or env.get("DOCKER_CONTEXT") or "the default engine"
        location = one_line(self._redactor.text(f"project {config.get('name')} on {engine}"))
        return await track_locations(survey, self._memory, lambda _: location)

    def _changes(
        self, address: str, service: Json | None, instances: list[Json]
    ) -> Iterator[Change]:
        if found := self._difference(service, instances):
            action, diffs, note = found
            fingerprint = self._digest(address, action, [diff.for_digest() for diff in diffs])
            yield Change(address, action, Cause.UNKNOWN, fingerprint, diffs, note)

    def _difference(
        self, service: Json | None, instances: list[Json]
    ) -> tuple[Action, tuple[Diff, ...], str] | None:
        if service is None:
            runs = any(map(_is_up, instances))
            return (Action.DELETE, (), "it runs, but isn't declared") if runs else None
        up = [each for each in instances if _is_up(each) and each["State"] != "paused"]
        wanted = service.get("scale", (service.get("deploy") or {}).get("replicas", 1))
        if wanted and not instances:
            return Action.CREATE, (), "it has no container"
        done = [each for each in instances if _has_finished(service, each)]
        diffs = [Diff("running", str(len(up)), str(wanted))] if len(up + done) != wanted else []
        diffs += dict.fromkeys(diff for each in up for diff in self._diffs(service, each))
        stopped = "; ".join(
            f"{container['Name']}: {container['Status']}"
            for container in instances
            if container not in up + done
        )
        return (Action.UPDATE, tuple(diffs), one_line(stopped)) if diffs else None

    def _diffs(self, service: Json, container: Json) -> Iterator[Diff]:
        def shown(text: str) -> str:
            return one_line(self._redactor.text(text))

        if "image" in service and _image(service["image"]) != _image(container["Image"]):
            yield Diff("image", shown(container["Image"]), shown(service["image"]))
        published = {
            f"{port['PublishedPort']}:{port['TargetPort']}/{port['Protocol']}"
            for port in container.get("Publishers") or ()
        }
        for port in service.get("ports") or ():
            mapping = f"{port.get('published')}:{port['target']}/{port.get('protocol', 'tcp')}"
            if str(port.get("published")).isdigit() and mapping not in published:
                yield Diff("ports", None, shown(mapping))
