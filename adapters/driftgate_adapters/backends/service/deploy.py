"""`deploy`: one commit, built once, and switched to host by host."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from driftgate_adapters import files
from driftgate_adapters.backends.service import catalog
from driftgate_adapters.backends.service.hosts import HostState, Release, command_text, failure
from driftgate_adapters.backends.service.operation import Task
from driftgate_adapters.backends.service.rollout import Rollout
from driftgate_adapters.backends.service.source import Source, short
from driftgate_core.errors import BackendError
from driftgate_core.model.plan import Plan
from driftgate_core.ports.backend import Journal
from driftgate_core.text import clip, count, some

_MAX_COMMITS = 200


def _quoted(value: str) -> str:
    """Quote a value so that both a shell and systemd read it correctly."""
    if "'" not in value:
        return f"'{value}'"
    return '"' + re.sub(r'([\\"$`])', r"\\\1", value) + '"'


def _listed(heading: str, commits: list[str]) -> Iterator[str]:
    yield heading
    yield from (f"  {clip(each, 200)}" for each in commits[:_MAX_COMMITS])
    if rest := commits[_MAX_COMMITS:]:
        yield f"  … and {len(rest):,} more"


class Deploy(Rollout):
    _artifact: Path

    def _variables(self) -> Mapping[str, str]:
        fetched = self.context.provisions.fetched
        names = self.settings.env_names or sorted(fetched) if self.settings.env_file else []
        if missing := [name for name in names if name not in fetched]:
            raise BackendError(f"env_names has {some(missing)}, which env_command didn't print.")
        if not all(re.fullmatch(r"[A-Za-z_]\w*", name, re.A) for name in names):
            raise BackendError("env_command printed a name that a shell can't read. Set env_names.")
        return {name: fetched[name] for name in names}

    async def preview(self) -> Plan | None:
        settings, ref = self.settings, self.order.args["ref"]
        self._source = source = Source(self.context)
        # What was reviewed is this commit, wherever the ref has moved since.
        self._commit = commit = await source.resolve(self.order.saved or ref)
        self.order = replace(self.order, saved=commit)
        variables = self._variables()
        self._env = "".join(f"{name}={_quoted(value)}\n" for name, value in variables.items())
        recipe = [settings.build, settings.artifact, settings.plain_env(), settings.env_file]
        host_build = [settings.host_build] if settings.host_build else []
        self._recipe = self.context.provisions.digest(*recipe, self._env, *host_build)
        states = await self.hosts.inspect()
        if states.problems:
            raise BackendError(f"A deploy needs every host.\n{failure(states.problems)}")
        skipped = await self.to_skip(self._with_this_build(states.by_host))
        self.reviewed = {host: it for host, it in states.by_host.items() if host not in skipped}
        if not self.reviewed:
            return None
        self._subject = self.context.redacted(await source.subject(commit))
        built = f"Build it with {shlex.join(settings.build)}" if settings.build else "Pack it"
        roots = some(sorted({f"{state.root}/releases" for state in self.reviewed.values()}), 2)
        env = f", with {settings.env_file}: {', '.join(variables)}" if variables else ""
        self.tasks = [
            Task(built, self._build),
            Task(f"Put it in {roots}{env}", self._stage),
            *self._command_tasks(),
            *await self.host_tasks(lambda _: "switch", needs_every_balancer=True),
        ]
        preface, lost = await self._history()
        if any(
            state.release for host, state in states.by_host.items() if host not in self.reviewed
        ):
            preface.append("The other hosts have this commit already.")
        self._expired = {
            host: old
            for host, state in self.reviewed.items()
            if (old := state.expired(settings.keep))
        }
        if removed := sorted({name for names in self._expired.values() for name in names}):
            preface.append(f"Once verified, it removes {some(removed, 3)}")
        named = short(commit) if commit.startswith(ref.lower()) else f"{ref} at {short(commit)}"
        undo_steps = self.undo_steps()
        plan = self.plan(
            f"Deploy {named} to {count(len(self.reviewed), 'host')}, one at a time.",
            catalog.DEPLOY.envelope,
            facts=(self.facts(), self._recipe),
            verify=self.verify_steps(),
            undo=undo_steps,
            way_back="A revert switches back. It doesn't undo what the release did to its data."
            if undo_steps
            else "There is no earlier release to go back to.",
            preface=preface,
            caution=f"It takes back {count(lost, 'commit')} of what is live." if lost else "",
        )
        return self.with_draining(plan)

    def _with_this_build(self, states: Mapping[str, HostState]) -> list[str]:
        build = self._commit, self._recipe
        return [
            host
            for host, state in states.items()
            if state.release and (state.release.commit, state.release.recipe) == build
        ]

    async def to_skip(self, hosts: list[str]) -> list[str]:
        """Choose among the hosts where this build is live."""
        return hosts

    def _command_tasks(self) -> Iterator[Task]:
        hosts = list(self.reviewed)
        if command := self.settings.host_build:
            texts = dict.fromkeys(command_text(it.host_build) for it in self.reviewed.values())
            title = f"Build it on each host with {' or '.join(texts)}"
            yield Task(title, partial(self._run, hosts, command))
        if command := self.settings.pre_deploy:
            text = command_text(self.reviewed[hosts[0]].pre_deploy)
            title = f"{hosts[0]}: run once, before any switch: {text}"
            yield Task(title, partial(self._run, hosts[:1], command))

    async def _run(self, hosts: Sequence[str], command: Sequence[str]) -> str:
        return await self.hosts.run(hosts, self.goal[hosts[0]], command, self._variables())

    async def _history(self) -> tuple[list[str], int]:
        """The commits since each live release, and how many live ones the new one lacks."""
        lines, lost, new = [], 0, self._commit
        for old in sorted(
            {state.release.commit for state in self.reviewed.values() if state.release}
        ):
            added, dropped = (
                await self._source.between(old, new),
                await self._source.between(new, old),
            )
            if added is None or dropped is None:
                lines.append(f"The live commit, {short(old)}, isn't in the repository.")
            elif old == new and (again := self._with_this_build(self.reviewed)):
                lines.append(f"This build is live on {some(again)}, but isn't healthy.")
            elif old == new:
                lines.append("The same commit is live, with other settings or secrets.")
            if dropped:
                lines += _listed(f"Takes back {count(len(dropped), 'commit')}:", dropped)
                lost = max(lost, len(dropped))
            if added:
                lines += _listed(f"{count(len(added), 'commit')} since {short(old)}:", added)
        if not lines:
            lines = [
                f"The first release on {some(list(self.reviewed))}:",
                f"  {short(new)} {self._subject}",
            ]
        return lines, lost

    async def _build(self) -> str:
        name = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{short(self._commit)}"
        self._artifact, output = await self._source.build(self._commit, name)
        self._sha256 = await files.in_thread(files.sha256, self._artifact)
        self.goal = dict.fromkeys(self.reviewed, name)
        return f"{output}\nRelease {name}, sha256 {self._sha256}".strip()

    async def _stage(self) -> None:
        record = Release(self._commit, self._subject, self._sha256, self._recipe)
        await self.hosts.stage(list(self.reviewed), self._artifact, record, self._env)

    async def verify(self) -> str:
        """Verify the deploy. Old releases are removed only now, so a bad deploy removes none."""
        result = await super().verify()
        try:
            if self._expired:
                await self.hosts.discard(self._expired)
        except BackendError as error:
            return f"{result} Its old releases are still there: {clip(str(error), 200)}"
        return result

    async def undo(self, journal: Journal) -> str:
        result = await super().undo(journal)
        # Nobody should roll back to it later.
        with suppress(BackendError):
            await self.hosts.discard({host: [name] for host, name in self.goal.items()})
        return result
