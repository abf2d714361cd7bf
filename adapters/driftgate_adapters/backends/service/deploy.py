"""`deploy`: one commit, built once, and switched to host by host."""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from driftgate_adapters import files
from driftgate_adapters.backends.service import catalog
from driftgate_adapters.backends.service.hosts import Release, failure
from driftgate_adapters.backends.service.operation import Task
from driftgate_adapters.backends.service.rollout import Rollout
from driftgate_adapters.backends.service.source import Source, short
from driftgate_core.errors import BackendError
from driftgate_core.model.plan import Plan
from driftgate_core.ports.backend import Journal
from driftgate_core.text import clip, count, some

_MOST_COMMITS = 200


def _quoted(value: str) -> str:
    """As both a shell and systemd read it."""
    if "'" not in value:
        return f"'{value}'"
    return '"' + re.sub(r'([\\"$`])', r"\\\1", value) + '"'


def _listed(heading: str, commits: list[str]) -> Iterator[str]:
    yield heading
    yield from (f"  {clip(each, 200)}" for each in commits[:_MOST_COMMITS])
    if rest := commits[_MOST_COMMITS:]:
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
        self._env = "".join(f"{name}={_quoted(it)}\n" for name, it in variables.items())
        self._recipe = self.context.provisions.digest(
            settings.build, settings.artifact, settings.plain_env(), settings.env_file, self._env
        )
        look = await self.hosts.look()
        if look.problems:
            raise BackendError(f"A deploy needs every host.\n{failure(look.problems)}")
        self.seen = {
            host: it
            for host, it in look.seen.items()
            if not it.release or (it.release.commit, it.release.recipe) != (commit, self._recipe)
        }
        if not self.seen:
            return None
        self._subject = self.context.shown(await source.subject(commit))
        built = f"Build it with {shlex.join(settings.build)}" if settings.build else "Pack it"
        roots = some(sorted({f"{it.root}/releases" for it in self.seen.values()}), 2)
        env = f", with {settings.env_file}: {', '.join(variables)}" * bool(variables)
        self.tasks = [
            Task(built, self._build),
            Task(f"Put it in {roots}{env}", self._stage),
            *(self.turn(host, "switch") for host in self.seen),
        ]
        preface, lost = await self._history()
        if any(it.release for host, it in look.seen.items() if host not in self.seen):
            preface.append("The other hosts have this commit already.")
        self._surplus = {
            host: old for host, it in self.seen.items() if (old := it.surplus(settings.keep))
        }
        if removed := sorted({name for names in self._surplus.values() for name in names}):
            preface.append(f"Once verified, it removes {some(removed, 3)}")
        named = short(commit) if commit.startswith(ref.lower()) else f"{ref} at {short(commit)}"
        back = self.way_back()
        return self.plan(
            f"Deploy {named} to {count(len(self.seen), 'host')}, one at a time.",
            catalog.DEPLOY.envelope,
            facts=(self.facts(), self._recipe),
            verify=self.gate(),
            undo=back,
            way_back="A revert switches back. It doesn't undo what the release did to its data."
            if back
            else "There is no earlier release to go back to.",
            preface=preface,
            caution=f"It takes back {count(lost, 'commit')} of what is live." * bool(lost),
        )

    async def _history(self) -> tuple[list[str], int]:
        """The commits since each live release, and how many live ones the new one lacks."""
        lines, lost, new = [], 0, self._commit
        for old in sorted({it.release.commit for it in self.seen.values() if it.release}):
            added, dropped = (
                await self._source.between(old, new),
                await self._source.between(new, old),
            )
            if added is None or dropped is None:
                lines.append(f"The live commit, {short(old)}, isn't in the repository.")
            elif old == new:
                lines.append("The same commit is live, with other settings or secrets.")
            if dropped:
                lines += _listed(f"Takes back {count(len(dropped), 'commit')}:", dropped)
                lost = max(lost, len(dropped))
            if added:
                lines += _listed(f"{count(len(added), 'commit')} since {short(old)}:", added)
        return lines or [
            f"The first release on {some(list(self.seen))}:",
            f"  {short(new)} {self._subject}",
        ], lost

    async def _build(self) -> str:
        name = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{short(self._commit)}"
        self._artifact, said = await self._source.build(self._commit, name)
        self._sha256 = await files.off_the_loop(files.sha256, self._artifact)
        self.goal = dict.fromkeys(self.seen, name)
        return f"{said}\nRelease {name}, sha256 {self._sha256}".strip()

    async def _stage(self) -> None:
        record = Release(self._commit, self._subject, self._sha256, self._recipe)
        await self.hosts.stage(list(self.seen), self._artifact, record, self._env)

    async def settle(self) -> str:
        """Old releases go only now, so that a bad deploy costs none."""
        seen = await super().settle()
        try:
            if self._surplus:
                await self.hosts.discard(self._surplus)
        except BackendError as error:
            return f"{seen} Its old releases are still there: {clip(str(error), 200)}"
        return seen

    async def undo(self, journal: Journal) -> str:
        said = await super().undo(journal)
        # Nobody should roll back to it later.
        with suppress(BackendError):
            await self.hosts.discard({host: [name] for host, name in self.goal.items()})
        return said
