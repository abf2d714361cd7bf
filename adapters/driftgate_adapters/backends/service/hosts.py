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
from driftgate_adapters.stored_keys import pin_keys, to_stored
from driftgate_core.errors import BackendError
from driftgate_core.model.inventory import Host
from driftgate_core.redaction import Redactor

_PLAYBOOKS = Path(__file__).with_name("playbooks")


@dataclass(frozen=True)
class Release:
    """The record that lies beside a release on its host."""

    commit: str
    subject: str
    sha256: str
    # A keyed digest of how it was built, and of its environment file.
    recipe: str
    previous: str | None = None
    # Whether it has ever been live.
    served: bool = False


pin_keys(Release, "commit subject sha256 recipe previous served")


@dataclass(frozen=True)
class Seen:
    """One host, with the target's settings as its own variables fill them in."""

    root: str | None = None
    restart: Sequence[str | int] = ()
    ready: str | None = None
    live: str | None = None
    records: Mapping[str, Release] = field(default_factory=dict)
    folders: Sequence[str] = ()
    # Its address, port and kind of connection.
    where: Sequence[Any] = ()

    @property
    def release(self) -> Release | None:
        return self.records.get(self.live or "")

    @property
    def retained(self) -> list[str]:
        """Newest first. One that another tool made can be gone back to if it was the last."""
        names = {name for name, it in self.records.items() if it.served}
        previous = self.release.previous if self.release else None
        names.update(it for it in self.folders if it == previous)
        return sorted(names - {self.live}, reverse=True)

    def surplus(self, keep: int) -> list[str]:
        """What goes once a new release has taken the live one's place."""
        kept = [self.live, *(name for name in self.retained if name in self.records)][: keep - 1]
        return sorted(name for name in self.records if name not in kept)

    def for_digest(self) -> object:
        releases = {
            name: (it.commit, it.sha256, it.recipe, it.previous, it.served)
            for name, it in self.records.items()
        }
        return self.where, self.root, self.restart, self.ready, self.live, releases, self.folders

    @property
    def restart_text(self) -> str:
        return shlex.join(map(str, self.restart))


pin_keys(Seen, "root restart ready live records folders where")


_SEEN = TypeAdapter(Seen)


@dataclass(frozen=True)
class Look:
    seen: Mapping[str, Seen]
    # Why each of the others couldn't be looked at.
    problems: Mapping[str, str]
    inventory: tuple[Host, ...]


def failure(problems: Mapping[str, str]) -> str:
    return "\n".join(f"{host}: {why}" for host, why in sorted(problems.items()))


def _encoded(text: str) -> str:
    """Ansible takes a variable's text for a template."""
    return base64.b64encode(text.encode()).decode()


class Hosts:
    def __init__(self, context: OperationContext) -> None:
        self._context = context

    async def _play(self, name: str, **given: Any) -> tuple[Report, Redactor]:
        settings = self._context.settings
        given |= {
            "root": settings.root,
            "restart": settings.restart_command,
            "as_root": bool(settings.unit),
            "ready": settings.ready,
            "patience": settings.patience.total_seconds(),
        }
        variables = {f"driftgate_{key}": value for key, value in given.items()}
        playing = settings.playing(_PLAYBOOKS / f"{name}.yml", variables)
        program = Program(playing, self._context.provisions, self._context.folder())
        return await program.play(limit=playing.limit or (), files=()), program.redactor

    async def _change(self, name: str, hosts: Sequence[str], **given: Any) -> None:
        report, _ = await self._play(name, hosts=hosts, **given)
        done = {task.host for task in report.tasks if task.status == "ok"}
        problems = dict.fromkeys(set(hosts) - done, "it was skipped, or has left the inventory")
        if problems := problems | report.problems():
            raise BackendError(failure(problems))

    async def look(self) -> Look:
        report, redactor = await self._play("look")
        if not report.tasks:
            raise BackendError(NO_HOSTS)
        seen, problems, listed = {}, report.problems(), []
        for task in sorted(report.tasks, key=lambda it: it.host):
            host = host_of(task, redactor)
            try:
                if task.host not in problems:
                    found = _SEEN.validate_json(task.result["msg"])
                    seen[task.host] = found = replace(found, where=task.start["where"])
                    self._hide_secrets_in(found, redactor)
                    commit = found.release.commit if found.release else None
                    retained = tuple(found.retained)
                    host = replace(host, release=found.live, commit=commit, retained=retained)
            except ValidationError:
                problems[task.host] = "a record in its releases folder is damaged"
            listed.append(replace(host, error=problems.get(task.host)))
        return Look(seen, problems, tuple(listed))

    def _hide_secrets_in(self, found: Seen, ansibles: Redactor) -> None:
        """These are shown on cards, and may have been filled in from a vault."""
        words = [str(it) for it in (*found.restart, found.ready, found.root) if it]
        self._context.redactor.learn([it for it in words if ansibles.reveals(it)])
        self._context.redactor.learn_named([" ".join(words), words])

    async def stage(self, hosts: Sequence[str], artifact: Path, record: Release, env: str) -> None:
        """The artifact's file is named after the release."""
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
        """With no release it only restarts."""
        await self._change(
            "switch", [host], release=release, instead_of=[it or "" for it in instead_of]
        )

    async def discard(self, names: Mapping[str, Sequence[str]]) -> None:
        """By host."""
        await self._change("discard", list(names), names=names)
