"""A service's hosts, reached through Ansible and the playbooks that driftgate ships."""

import base64
import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from driftgate_adapters.backends.ansible.hosts import NO_HOSTS, host_of
from driftgate_adapters.backends.ansible.program import Program
from driftgate_adapters.backends.ansible.report import Report
from driftgate_adapters.backends.service.operation import OperationContext
from driftgate_adapters.process.signals import how_killed
from driftgate_adapters.stored_keys import pin_keys, to_stored
from driftgate_core.errors import BackendError
from driftgate_core.model.inventory import Host
from driftgate_core.redaction import Redactor

_PLAYBOOKS = Path(__file__).with_name("playbooks")
_OUTPUT_SHOWN = 2000
# With these, switch.yml only checks that a host is ready.
_ONLY_CHECK = {"release": None, "instead_of": (), "restart": (), "as_root": False}


def command_text(command: Sequence[str | int]) -> str:
    return shlex.join(map(str, command))


@dataclass(frozen=True)
class Release:
    """The record that is stored beside a release on its host."""

    commit: str
    subject: str
    sha256: str
    # A keyed hash of how it was built, and of its environment file.
    recipe: str
    previous: str | None = None
    # Whether it has ever been live.
    served: bool = False


pin_keys(Release, "commit subject sha256 recipe previous served")


@dataclass(frozen=True)
class HostState:
    """One host, with the target's settings as its own variables fill them in."""

    root: str | None = None
    restart: Sequence[str | int] = ()
    ready: str | None = None
    live: str | None = None
    records: Mapping[str, Release] = field(default_factory=dict)
    folders: Sequence[str] = ()
    # Its address, port and kind of connection.
    where: Sequence[Any] = ()
    ready_command: Sequence[str | int] = ()
    host_build: Sequence[str | int] = ()
    pre_deploy: Sequence[str | int] = ()

    @property
    def release(self) -> Release | None:
        return self.records.get(self.live or "")

    @property
    def retained(self) -> list[str]:
        """Return the releases that can be rolled back to, newest first.

        One that another tool made counts only if it was live just before the current one.
        """
        names = {name for name, record in self.records.items() if record.served}
        previous = self.release.previous if self.release else None
        names.update(folder for folder in self.folders if folder == previous)
        return sorted(names - {self.live}, reverse=True)

    def expired(self, keep: int) -> list[str]:
        """Return the releases to remove once a new one has replaced the live one."""
        kept = [self.live, *(name for name in self.retained if name in self.records)][: keep - 1]
        return sorted(name for name in self.records if name not in kept)

    def for_digest(self) -> object:
        releases = {
            name: (record.commit, record.sha256, record.recipe, record.previous, record.served)
            for name, record in self.records.items()
        }
        state = self.where, self.root, self.restart, self.ready, self.live, releases, self.folders
        commands = self.ready_command, self.host_build, self.pre_deploy
        return (state, commands) if any(commands) else state

    @property
    def ready_text(self) -> str:
        return self.ready or command_text(self.ready_command)


pin_keys(
    HostState, "root restart ready live records folders where ready_command host_build pre_deploy"
)


_HOST_STATE = TypeAdapter(HostState)


@dataclass(frozen=True)
class HostStates:
    by_host: Mapping[str, HostState]
    # Why each of the other hosts couldn't be inspected.
    problems: Mapping[str, str]
    inventory: tuple[Host, ...]


def failure(problems: Mapping[str, str]) -> str:
    return "\n".join(f"{host}: {why}" for host, why in sorted(problems.items()))


def _encoded(text: str) -> str:
    """Encode text as base64, because Ansible would treat it as a template."""
    return base64.b64encode(text.encode()).decode()


class Hosts:
    def __init__(self, context: OperationContext) -> None:
        self._context = context

    async def play(self, name: str, **given: Any) -> tuple[Report, Redactor]:
        """Run a shipped playbook. Its variables are named `driftgate_KEY`."""
        settings = self._context.settings
        defaults = {
            "root": settings.root,
            "restart": settings.restart_command,
            "as_root": bool(settings.unit),
            "ready": settings.ready,
            "ready_command": settings.ready_command or (),
            "host_build": settings.host_build or (),
            "pre_deploy": settings.pre_deploy or (),
            "patience": settings.patience.total_seconds(),
        }
        variables = {f"driftgate_{key}": value for key, value in (defaults | given).items()}
        playbook_settings = settings.for_playbook(_PLAYBOOKS / f"{name}.yml", variables)
        program = Program(playbook_settings, self._context.provisions, self._context.folder())
        return await program.play(limit=playbook_settings.limit or (), files=()), program.redactor

    async def _change(
        self, name: str, hosts: Sequence[str], **given: Any
    ) -> tuple[Report, Redactor]:
        report, redactor = await self.play(name, hosts=hosts, **given)
        done = {task.host for task in report.tasks if task.status == "ok"}
        problems = dict.fromkeys(set(hosts) - done, "it was skipped, or has left the inventory")
        if problems := problems | report.problems():
            raise BackendError(failure(problems))
        return report, redactor

    async def inspect(self) -> HostStates:
        report, redactor = await self.play("look")
        if not report.tasks:
            raise BackendError(NO_HOSTS)
        seen, problems, listed = {}, report.problems(), []
        for task in sorted(report.tasks, key=lambda task: task.host):
            host = host_of(task, redactor)
            try:
                if task.host not in problems:
                    found = _HOST_STATE.validate_json(task.result["msg"])
                    seen[task.host] = found = replace(found, where=task.start["where"])
                    self._hide_secrets_in(found, redactor)
                    commit = found.release.commit if found.release else None
                    retained = tuple(found.retained)
                    host = replace(host, release=found.live, commit=commit, retained=retained)
            except ValidationError:
                problems[task.host] = "a record in its releases folder is damaged"
            listed.append(replace(host, error=problems.get(task.host)))
        return HostStates(seen, problems, tuple(listed))

    def _hide_secrets_in(self, found: HostState, ansible_redactor: Redactor) -> None:
        """Hide secrets in the host's settings, which show on cards and may come from a vault."""
        commands = (*found.restart, *found.ready_command, *found.host_build, *found.pre_deploy)
        words = [str(word) for word in (*commands, found.ready, found.root) if word]
        self._context.redactor.learn([word for word in words if ansible_redactor.reveals(word)])
        self._context.redactor.learn_named([" ".join(words), words])

    async def stage(self, hosts: Sequence[str], artifact: Path, record: Release, env: str) -> None:
        """Copy a release to the hosts. The artifact's file must be named after the release."""
        settings = self._context.settings
        await self._change(
            "stage",
            hosts,
            artifact=str(artifact),
            release=artifact.name.removesuffix(".tar.gz"),
            record=_encoded(json.dumps(to_stored(record))),
            env_file=settings.env_file,
            env=_encoded(env),
        )

    async def switch(self, host: str, release: str | None, *instead_of: str | None) -> None:
        """Switch the host to a release, and restart it. With no release, only restart it."""
        await self._change(
            "switch", [host], release=release, instead_of=[name or "" for name in instead_of]
        )

    async def require_ready(self, host: str) -> None:
        await self._change("switch", [host], **_ONLY_CHECK)

    async def not_ready(self, hosts: Sequence[str]) -> set[str]:
        """Check each host once, and return those that fail."""
        report, _ = await self.play("switch", hosts=hosts, patience=0, **_ONLY_CHECK)
        return set(report.problems())

    async def run(
        self, hosts: Sequence[str], release: str, command: Sequence[str], env: Mapping[str, str]
    ) -> str:
        """Run a command in a release's folder on each host, and return the end of its output."""
        report, redactor = await self._change(
            "command", hosts, release=release, command=command, env=_encoded(json.dumps(dict(env)))
        )
        outputs, problems = {}, {}
        for task in (task for task in report.tasks if task.host in hosts):
            code, output = json.loads(task.result["msg"])
            output = self._context.redactor.text(redactor.text(output))[-_OUTPUT_SHOWN:]
            if code:
                how = how_killed("the command", code) or f"the command exited with {code}."
                problems[task.host] = f"{how} {output}".strip()
            elif output:
                outputs[task.host] = output
        if problems:
            raise BackendError(f"{failure(problems)}\nNo host was switched.")
        return "\n".join(f"{host}: {output}" for host, output in sorted(outputs.items()))

    async def discard(self, names: Mapping[str, Sequence[str]]) -> None:
        """Remove releases. `names` has the releases to remove, by host."""
        await self._change("discard", list(names), names=names)
