"""Where in git a target's code is: in its checkout, or in the work tree around its `path`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from driftgate_adapters.backends._shared.settings import TargetSettings
from driftgate_adapters.backends._shared.workspace import Checkout, Workspace
from driftgate_adapters.files import in_thread
from driftgate_adapters.git import work_tree
from driftgate_adapters.git.history import Commit, History
from driftgate_adapters.git.program import Git
from driftgate_adapters.git.reach import reach

_VARIABLE_FILES = (".tfvars", ".tfvars.json", ".hcl")


@dataclass(frozen=True)
class CheckedOut:
    checkout: Checkout
    # Gives its paths in the repository. Terragrunt knows them only once it has planned.
    watched: Callable[[], list[str]]

    async def head(self) -> str | None:
        return self.checkout.commit

    async def commits(self, old: str, new: str) -> list[Commit]:
        clone = self.checkout.clone
        paths = await clone.reach(new, await in_thread(self.watched))
        return await History(clone.git, clone.folder).between(old, new, paths)


@dataclass(frozen=True)
class InWorkTree:
    ready: Workspace
    top: Path

    async def head(self) -> str | None:
        return await in_thread(work_tree.head_of, self.top)

    async def commits(self, old: str, new: str) -> list[Commit]:
        target, git = self.ready.target, self._git()
        history = History(git, self.top)
        paths = await reach(git, self.top, new, await in_thread(self._paths))
        if await history.has_uncommitted(paths, (*target.code_suffixes(), *_VARIABLE_FILES)):
            return []
        return await history.between(old, new, paths)

    def _git(self) -> Git:
        """Return a git that only reads. The work tree is someone else's, and may be in use."""
        target = self.ready.target
        env, redactor = target.tool_environment(self.ready.provisions)
        git = Git({**env, "GIT_OPTIONAL_LOCKS": "0"}, redactor, target.timeout)
        git.configure("core.fsmonitor", "false")
        # A partial clone would otherwise fetch what it lacks.
        git.configure("protocol.allow", "never")
        return git

    def _paths(self) -> list[str]:
        target = self.ready.target
        # Such as the files that a Terragrunt unit includes from the folders above it.
        read: Iterable[Path] = getattr(target, "files_read", set)()
        files = (path for path in read if path.is_file())
        paths = {path.resolve() for path in (*target.code_paths(), *files)}
        return [p.relative_to(self.top).as_posix() for p in paths if p.is_relative_to(self.top)]


CodeSource = CheckedOut | InWorkTree


async def source_of(target: TargetSettings, ready: Workspace) -> CodeSource | None:
    """Return where the code is. `target` is as configured, not as moved into its checkout."""
    # A captured plan has no path, and the commit of its file says nothing of the code.
    if (path := target.main_path()) is None:
        return None
    if ready.checkout:
        return CheckedOut(ready.checkout, partial(target.watched_paths, ready.provisions))
    top = None if target.git else await in_thread(work_tree.top_of, path)
    return InWorkTree(ready, top) if top else None
