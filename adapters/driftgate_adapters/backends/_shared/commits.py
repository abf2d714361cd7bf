"""Naming the commits behind unapplied code.

Each whole scan remembers its commit. A change that is new at the next one, or that wants something
else by then, comes from the commits between the two that touched the target's files.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from driftgate_adapters.backends._shared.code_source import CodeSource, source_of
from driftgate_adapters.backends._shared.settings import TargetSettings
from driftgate_adapters.backends._shared.workspace import Workspace
from driftgate_adapters.git.history import Commit
from driftgate_adapters.stored_keys import from_stored, pin_keys, to_stored
from driftgate_core.errors import BackendError
from driftgate_core.model.edit import Edit, Via
from driftgate_core.model.plan import Cause, Change
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.policy.pipeline import MAY_BE_CODE
from driftgate_core.ports.backend import PlanResult, Session
from driftgate_core.text import clip, one_line

log = logging.getLogger(__name__)

# The address of the memo.
_LAST_SCAN = "(commit of the last scan)"
_MOST_AUTHORS, _LONGEST_AUTHOR = 10, 200
_YEAR_9000 = 221_845_392_000


@dataclass(frozen=True)
class _LastScan:
    commit: str = ""
    # The target's identity. With other settings, the same code can plan something else.
    settings: str = ""
    # The addresses of its gaps, where it can't say what the code wanted.
    gaps: list[str] = field(default_factory=list)
    # By address, for each change that may have been code.
    fingerprints: dict[str, str] = field(default_factory=dict)
    # By address, where they could be told: the IDs of the commits, newest first.
    explained_by: dict[str, list[str]] = field(default_factory=dict)
    # By ID: each of those commits' time and authors.
    commits: dict[str, dict[str, Any]] = field(default_factory=dict)

    def had(self, change: Change) -> bool:
        return self.fingerprints.get(change.address) == change.fingerprint

    def accounts_for(self, address: str) -> bool:
        """Whether it saw the address match its code, or knew which commits made it differ."""
        if address in self.fingerprints:
            return address in self.explained_by
        return not any(Gap("", gap).hides(address) for gap in self.gaps)


pin_keys(_LastScan, "commit settings gaps fingerprints explained_by commits")


def _edits(commit: str, details: dict[str, Any]) -> list[Edit]:
    """Return an edit for each author. None has an `email`, since a commit proves nobody's."""
    time = details["time"]
    return [
        Edit(
            actor=author,
            at=datetime.fromtimestamp(time, UTC) if 0 < time < _YEAR_9000 else None,
            action=f"commit {commit[:9]}",
            via=Via.GIT,
            id=f"{commit}:{number}" if number else commit,
            name=author.partition("<")[0].strip() or author,
        )
        for number, author in enumerate(details["authors"])
    ]


@dataclass(frozen=True)
class _Tracker:
    inner: Session
    ready: Workspace
    source: CodeSource
    identity: str

    async def plan(self, only: Sequence[str] = ()) -> PlanResult:
        head = await self.source.head()
        return await self._explained(await self.inner.plan(only), head, is_whole=not only)

    async def look(self, addresses: Sequence[str]) -> PlanResult | None:
        assert self.inner.look, "only such a session is given this one"
        head = await self.source.head()
        result = await self.inner.look(addresses)
        return result and await self._explained(result, head, is_whole=False)

    async def _explained(self, result: PlanResult, head: str | None, is_whole: bool) -> PlanResult:
        # A work tree can move to another commit during a plan.
        if head is None or head != await self.source.head():
            return result
        survey, memory = result.survey, self.ready.provisions.memory
        memo = (await memory.recall()).get(_LAST_SCAN)
        last = from_stored(_LastScan, memo.data) if memo else _LastScan()
        now = await self._next(last if last.settings == self.identity else None, survey, head)
        if is_whole and not survey.error and now != last:
            await memory.remember({_LAST_SCAN: to_stored(now)})
        edits = dict(survey.edits)
        for address, commits in now.explained_by.items():
            found = (edit for commit in commits for edit in _edits(commit, now.commits[commit]))
            edits[address] = (*edits.get(address, ()), *found)
        return replace(result, survey=replace(survey, edits=edits))

    async def _next(self, last: _LastScan | None, survey: Survey, head: str) -> _LastScan:
        """Return what to remember of this scan. It runs git only for code that is new in it."""
        changes = (*survey.changes, *survey.unmanaged)
        now = _LastScan(
            head,
            self.identity,
            [gap.address for gap in survey.gaps if gap.address is not None],
            {each.address: each.fingerprint for each in changes if each.cause in MAY_BE_CODE},
        )
        if last is None:
            return now
        code = [
            change
            for change in changes
            if change.cause in (Cause.CODE, Cause.BOTH) and last.accounts_for(change.address)
        ]
        is_news = last.commit != head and not all(map(last.had, code))
        new = await self._commits(last.commit, head) if is_news else {}
        explained_by = {}
        for change in code:
            earlier = last.explained_by.get(change.address, [])
            if last.had(change):
                explained_by[change.address] = earlier
            elif new:
                explained_by[change.address] = list(dict.fromkeys([*new, *earlier]))
        known = last.commits | new
        used = {commit: known[commit] for commits in explained_by.values() for commit in commits}
        return replace(now, explained_by=explained_by, commits=used)

    async def _commits(self, old: str, new: str) -> dict[str, dict[str, Any]]:
        try:
            commits = await self.source.commits(old, new)
        except BackendError as error:
            # As when a new clone lacks the old commit. The scan is right without an author.
            log.info("can't tell which commits changed the code: %s", error)
            return {}
        return {commit.id: self._details(commit) for commit in commits}

    def _details(self, commit: Commit) -> dict[str, Any]:
        _, redactor = self.ready.target.tool_environment(self.ready.provisions)
        authors = (one_line(redactor.text(each)) for each in commit.authors[:_MOST_AUTHORS])
        return {"time": commit.time, "authors": [clip(each, _LONGEST_AUTHOR) for each in authors]}


async def with_commits(session: Session, target: TargetSettings, ready: Workspace) -> Session:
    """Return a session whose surveys name the commits behind unapplied code, where git can tell."""
    source = await source_of(target, ready) if target.tells_code_from_drift else None
    if source is None:
        return session
    tracker = _Tracker(session, ready, source, target.identity())
    return replace(session, plan=tracker.plan, look=tracker.look if session.look else None)
