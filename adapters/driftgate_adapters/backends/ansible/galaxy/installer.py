"""Deciding what to install for a playbook, and when to install it again."""

import asyncio
import re
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from urllib.parse import unquote

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.ansible.galaxy import program, requirements
from driftgate_adapters.backends.ansible.galaxy.cache import Cache, Record, hash_of, short_hash
from driftgate_adapters.backends.ansible.galaxy.requirements import Kind, Requirement, Source
from driftgate_adapters.backends.ansible.search_paths import SearchPaths
from driftgate_adapters.files import in_thread
from driftgate_adapters.git import work_tree
from driftgate_adapters.git.program import Git
from driftgate_adapters.process.tool import Tool
from driftgate_core.errors import BackendError
from driftgate_core.text import clip, one_line, some

# Even a pinned requirement can have a dependency that moves.
_REINSTALL_AFTER = timedelta(days=1)
_ACCOUNT = re.compile(r"(?<=://)([^\s/'\"]+)@")
_QUERY_VALUE = re.compile(r"[?&][\w.-]+=([^\s&'\"]{16,})")
_MOST_AT_ONCE = 4


@dataclass
class Installed:
    """What was installed for one plan. Its checks and its apply all use these very folders."""

    folders: list[Path] = field(default_factory=list)
    # The variables that make Ansible find them.
    env: dict[str, str] = field(default_factory=dict)
    # Why some may be out of date.
    warnings: list[str] = field(default_factory=list)


class Installer:
    def __init__(self, galaxy: Tool, provisions: Provisions, folders: Sequence[Path]) -> None:
        """`folders` are the playbook's, and the one where Ansible runs."""
        self._galaxy, self._folders, self._cache = galaxy, folders, Cache(provisions)
        self._paths = SearchPaths(galaxy.cwd, galaxy.env)

    def _searched(self, kind: Kind) -> list[Path]:
        return [self._folders[0] / kind, *self._paths.of(f"{kind}_path")]

    def _in_project(self, kind: Kind) -> list[Path]:
        """Return the folders of the project itself where Ansible looks for this kind."""
        cwd, home = self._galaxy.cwd.resolve(), self._paths.home.resolve()
        top = work_tree.top_of(cwd) or cwd
        adjacent, *configured = (path.resolve() for path in self._searched(kind))
        inside = (p for p in configured if p.is_relative_to(top) and not p.is_relative_to(home))
        return [path for path in (adjacent, *inside) if path.is_dir()]

    def _vendored(self, kind: Kind) -> list[Path]:
        folders = self._in_project(kind)
        if kind is Kind.COLLECTIONS:
            return folders
        return [path for folder in folders for path in folder.glob("*/") if any(path.iterdir())]

    def _wanted(self, installed: Installed) -> Mapping[Kind, list[Requirement]]:
        """Return the requirements that the project has no copy of, and warn of old copies."""
        listed = requirements.read(self._folders, self._galaxy.cwd)
        for text in (str(each.entry) for each in listed):
            for user, _, password in (each.partition(":") for each in _ACCOUNT.findall(text)):
                # A token can stand where the user does, as `git` does in an SSH URL.
                for secret in filter(None, (password, user if len(user) >= 16 else "")):
                    self._galaxy.redactor.learn([secret, unquote(secret)])
            self._galaxy.redactor.learn(_QUERY_VALUE.findall(text))
        wanted: dict[Kind, list[Requirement]] = {kind: [] for kind in Kind}
        folders = {kind: self._in_project(kind) for kind in Kind}
        for each in listed:
            if not (copy := each.copy_in(folders[each.kind])):
                wanted[each.kind].append(each)
            elif version := each.other_version_in(copy):
                installed.warnings.append(
                    one_line(
                        f"{each.name} {each.version} from {each.file}, since the project's own "
                        f"copy, {version}, is used. Update or remove it"
                    )
                )
        return wanted

    def _key(self, wanted: Sequence[Requirement], vendored: Sequence[Path]) -> str:
        """Return a hash of the requirements that outlasts a new password or another checkout."""
        entries = _ACCOUNT.sub("", str([each.entry for each in wanted]))
        cwd = str(self._galaxy.cwd)
        return short_hash([entries.replace(cwd, ""), sorted(path.name for path in vendored)])

    async def _state(self, requirement: Requirement, slots: asyncio.Semaphore) -> str:
        """Return what a source has now, where that takes no download."""
        galaxy = self._galaxy
        if requirement.source is Source.LOCAL:
            return await in_thread(hash_of, galaxy.cwd / requirement.location)
        if requirement.source is not Source.GIT:
            return ""
        git = Git(galaxy.env, galaxy.redactor, galaxy.timeout)
        url = git.signed_in(requirement.location, galaxy.cwd)
        async with slots:
            ref = (requirement.version or "HEAD").removeprefix("origin/")
            return await git.run("ls-remote", "--", url, ref, cwd=galaxy.cwd)

    async def _sources(self, wanted: Sequence[Requirement]) -> str:
        slots = asyncio.Semaphore(_MOST_AT_ONCE)
        asked = (self._state(each, slots) for each in wanted)
        states = await asyncio.gather(*asked, return_exceptions=True)
        for requirement, state in zip(wanted, states, strict=True):
            if isinstance(state, BackendError):
                raise BackendError(f"{requirement.name}: {state}".removeprefix(": "))
            if isinstance(state, BaseException):
                raise state
        return short_hash(states)

    async def _refreshed(
        self, wanted: Sequence[Requirement], vendored: Sequence[Path], last: Record | None
    ) -> Record:
        sources = await self._sources(wanted)
        floats = any(each.source is Source.FLOATING for each in wanted)
        if last and last.sources == sources and not floats:
            age = timedelta(seconds=time.time() - last.installed_at)
            if abs(age) < _REINSTALL_AFTER:
                return last
        staging = await in_thread(self._cache.staging)
        await program.install(self._galaxy, wanted, staging, vendored, self._paths.home)
        return await in_thread(self._cache.keep, self._key(wanted, vendored), staging, sources)

    def _are_on_this_machine(self, wanted: Sequence[Requirement]) -> bool:
        kind = wanted[0].kind
        # The `ansible` package has its collections among Python's packages.
        packages = map(Path, sys.path) if kind is Kind.COLLECTIONS else ()
        folders = (*self._searched(kind), *packages)
        return all(each.copy_in(folders) for each in wanted)

    async def _add(self, wanted: Sequence[Requirement], to: Installed, *, is_needed: bool) -> None:
        kind, files = wanted[0].kind, some(sorted({each.file for each in wanted}))
        vendored = await in_thread(self._vendored, kind)
        key = self._key(wanted, vendored)
        # An install can be slow, and a restart must not wait for one that it can do without.
        record = None if is_needed else await in_thread(self._cache.last, key)
        if not record and (is_needed or not self._are_on_this_machine(wanted)):
            async with self._cache.lock():
                record = await in_thread(self._cache.last, key)
                try:
                    record = await self._refreshed(wanted, vendored, record)
                except BackendError as error:
                    if is_needed and not (record or self._are_on_this_machine(wanted)):
                        raise BackendError(
                            f"Can't install the {kind} in {files}. {error}"
                        ) from None
                    used = "the last install" if record else "this machine's own copy"
                    why = clip(one_line(" ".join(str(error).split())), 300)
                    to.warnings.append(
                        f"updates to the {kind} in {files}, so {used} is used: {why}"
                    )
        if record:
            to.folders.append(folder := self._cache.folder / record.install)
            searched = (folder, *self._paths.of(f"{kind}_path"))
            to.env[f"ANSIBLE_{kind.upper()}_PATH"] = ":".join(map(str, searched))

    async def install(self) -> Installed:
        """Bring the roles and collections up to date, and return where they are."""
        installed = Installed()
        for wanted in filter(None, (await in_thread(self._wanted, installed)).values()):
            await self._add(wanted, installed, is_needed=True)
        return installed

    async def plugins(self) -> Installed:
        """Return the collections as they were last installed, for driftgate's own playbooks.

        Those need one only for an inventory or a connection, and Ansible says if it is missing.
        """
        installed = Installed()
        with suppress(BackendError):
            if wanted := (await in_thread(self._wanted, installed))[Kind.COLLECTIONS]:
                await self._add(wanted, installed, is_needed=False)
        return installed
