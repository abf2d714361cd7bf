"""Reading which commits changed some code between two others."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from driftgate_adapters.git.paths import affects
from driftgate_adapters.git.program import Git

# With more than these, a list would help nobody, and a part of it would mislead.
_MOST_COMMITS, _MOST_FILES = 20, 2000
_FIELDS = ("%m", "%H", "%P", "%ct", "%an <%ae>", "%(trailers:key=Co-authored-by,valueonly,unfold)")
_PLAIN_DIFF = ("--no-ext-diff", "--no-textconv", "--no-renames", "--no-color")
_PLAIN_LOG = ("--no-show-signature", "--no-notes", "--encoding=UTF-8")


@dataclass(frozen=True)
class Commit:
    id: str
    # When it was committed, in seconds since 1970.
    time: int
    # As "Name <address>": the author, then the co-authors that a squash names. Anyone can set them.
    authors: tuple[str, ...]


def _is_code(path: str) -> bool:
    return not path.endswith((".md", ".tfstate", ".tfstate.backup"))


@dataclass(frozen=True)
class History:
    git: Git
    # A bare clone, or the top of a work tree.
    folder: Path

    async def _entries(self, command: str, *args: str) -> list[str]:
        return (await self.git.run(command, "-z", *args, cwd=self.folder)).split("\0")[:-1]

    async def between(self, old: str, new: str, paths: Collection[str]) -> list[Commit]:
        """Return the commits behind what differs at these paths, newest first.

        There are none if the history can't tell: it was rewritten or cut short, or is too long.
        """
        differing = await self._entries("diff", "--name-only", *_PLAIN_DIFF, old, new, "--")
        files = [file for file in differing if _is_code(file) and affects([file], paths)]
        if not 0 < len(files) <= _MOST_FILES:
            return []
        # With one file, `log.follow` would take in the history of another.
        options = (*_PLAIN_LOG, "--no-follow", "--left-right", "--date-order")
        shape = (f"--format={'%x00'.join(_FIELDS)}", f"--max-count={_MOST_COMMITS + 1}")
        fields = await self._entries("log", *options, *shape, f"{old}...{new}", "--", *files)
        if len(fields) > _MOST_COMMITS * len(_FIELDS):
            return []
        commits = []
        for start in range(0, len(fields), len(_FIELDS)):
            side, commit, parents, time, author, others = fields[start : start + len(_FIELDS)]
            # A forced push has dropped it, or a shallow clone ends with it.
            if side == "<" or not parents:
                return []
            if " " not in parents or await self._has_own_edits(commit, files):
                authors = dict.fromkeys([author, *filter(None, others.split("\n"))])
                commits.append(Commit(commit, int(time or 0), tuple(authors)))
        return commits

    async def _has_own_edits(self, merge: str, files: Sequence[str]) -> bool:
        """Whether a merge has lines that neither side had, as when it settles a conflict."""
        options = ("--cc", "--format=", *_PLAIN_LOG, *_PLAIN_DIFF)
        return "\n@@@" in await self.git.run("show", *options, merge, "--", *files, cwd=self.folder)

    async def has_uncommitted(self, paths: Collection[str], suffixes: tuple[str, ...]) -> bool:
        """Whether the work tree has edits at these paths, or new files with these suffixes."""
        options = ("--porcelain", "--no-renames", "--untracked-files=all")
        for entry in await self._entries("status", *options, "--", *paths):
            state, file = entry[:2], entry[3:]
            # Hidden files and folders are those that tools write, such as `.terraform`.
            is_new_code = file.endswith(suffixes) and "/." not in f"/{file}"
            if is_new_code if state == "??" else _is_code(file):
                return True
        return False
