"""Finding every file that some code can read: its whole folders, and the paths they refer to.

The exception is a shared folder: the configuration's, or one above the code's own. There, only the
files at the top and the folders that the code names count.
"""

import fnmatch
import glob
import os
import re
import stat
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from driftgate_adapters.backends._shared.inputs import content, project_files
from driftgate_adapters.backends._shared.inputs.content import Content
from driftgate_adapters.process.runner import is_scratch
from driftgate_core.errors import BackendError

MOST_FILES = 100_000
# What tools and editors write as they work.
_CACHES = re.compile(
    r"\.git|\.hg|\.svn|\.terraform|\.terragrunt-cache|terraform\.tfstate\.d|__pycache__"
    r"|\.(pytest|mypy|ruff)_cache|\.driftgate|\.idea|\.vscode"
)
_CHECKOUT = re.compile(r"^.*/cache/checkouts/[0-9a-f]{16}/\d+/")
_GENERATED_FILES = re.compile(
    r"(.*\.)?log([.-][\d-]+)?(\.(gz|xz|bz2|zst))?|nohup\.out|\.DS_Store|\.git|.*~"
    r"|.*\.(pid|retry|sw[op]|tfstate(\..*)?)|\.terraform\.lock\.hcl|\.(\w+_history|viminfo|lesshst)"
)


@dataclass(frozen=True)
class Code:
    """The starting points of the search for files."""

    # Where it runs. Relative paths start here.
    home: Path
    # The files and folders that it consists of. Those that don't exist are skipped.
    paths: Sequence[Path]
    # Code that is in no file, such as a command line.
    text: str = ""
    # These files are run, so they count whatever they are called.
    executed: Collection[Path] = ()
    # Credentials, and what the tool itself writes.
    left_out: Collection[Path] = ()


@dataclass(frozen=True)
class File:
    path: str
    content: Content
    is_executable: bool = False

    @property
    def hash(self) -> str:
        return f"{self.content.hash} x" if self.is_executable else self.content.hash


@dataclass(frozen=True)
class Tree:
    # By a name that doesn't depend on where a checkout is.
    files: Mapping[str, File] = field(default_factory=dict)

    def edited_since(self, earlier: "Tree") -> set[str]:
        both = self.files.keys() & earlier.files.keys()
        return {name for name in both if self.files[name].hash != earlier.files[name].hash}

    def paths(self) -> list[Path]:
        return [Path(each.path) for each in self.files.values()]

    def clouds(self) -> set[str]:
        return {cloud for each in self.files.values() for cloud in each.content.clouds}


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _project_of(home: Path, configuration: Path) -> Path:
    """Return the highest folder to which a path such as `../..` is followed."""
    if repository := next(
        (folder for folder in (home, *home.parents) if (folder / ".git").exists()), None
    ):
        return repository
    if home.is_relative_to(configuration):
        return configuration
    return home if _is_broad(home.parent) else home.parent


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")


def _matching(path: str) -> list[str]:
    """Return the existing paths that match. Only `*` is a wildcard."""
    if "*" not in path:
        return [path] if os.path.lexists(path) else []
    return sorted(glob.glob("*".join(map(glob.escape, path.split("*")))))


def _is_broad(folder: Path) -> bool:
    """Whether a folder has much more than one program in it, as a home folder does."""
    user = Path("~").expanduser()
    return len(folder.parts) < 3 or folder in (user, user / ".local", Path("/usr/local"))


def _names_for(entry: os.DirEntry[str]) -> tuple[str, ...]:
    return (entry.name,) if os.path.isdir(entry.path) else project_files.names_for(entry.name)


class _Walk:
    def __init__(self, code: Code, configuration: Path, not_code: Sequence[str]) -> None:
        home, configuration = code.home.resolve(), configuration.resolve()
        self._code, self._home, self._configuration = code, str(home), str(configuration)
        self._project = str(_project_of(home, configuration))
        self._absolute = _any_of(pattern for pattern in not_code if pattern.startswith("/"))
        self._relative = _any_of(
            f"*/{pattern}" for pattern in not_code if not pattern.startswith("/")
        )
        self._left_out = {os.path.realpath(each) for each in code.left_out}
        self.files: dict[str, File] = {}
        self._tried: set[str] = set()
        self._visited: set[str] = set()
        self._followed: set[tuple[str, str]] = set()
        self._searched: set[tuple[str, str]] = set()
        self._folder_queue: list[str] = []
        # In shared folders: what counts once the code names it, by that name.
        self._unnamed: dict[str, list[str]] = {}

    def _name(self, path: str) -> str:
        # A runbook's playbook can take its inventory from the target's checkout.
        if "/checkouts/" in path and not _CHECKOUT.match(f"{self._home}/"):
            path = _CHECKOUT.sub("(repository)/", path)
        if _is_within(path, self._home):
            return path[len(self._home) :].lstrip("/")
        return os.path.relpath(path, self._home) if _is_within(path, self._project) else path

    def _is_left_out(self, path: str) -> bool:
        inside = path.removeprefix(self._project) if _is_within(path, self._project) else path
        is_listed = self._absolute.match(path) or self._relative.match(inside)
        return path in self._left_out or bool(is_listed)

    def _is_shared(self, folder: str) -> bool:
        is_above = folder != self._home and _is_within(self._home, folder)
        return is_above or _is_within(self._configuration, folder)

    def _add(self, path: str, *, is_run: bool = False) -> None:
        if path in self._tried or (self._is_left_out(path) and not is_run):
            return
        self._tried.add(path)
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return
        name, is_executable = os.path.basename(path), bool(status.st_mode & stat.S_IXUSR)
        if stat.S_ISDIR(status.st_mode):
            if not _CACHES.fullmatch(name):
                self._folder_queue.append(path)
        # An empty file is a lock or a flag, and has nothing in it to run.
        elif stat.S_ISREG(status.st_mode) and status.st_size:
            if _GENERATED_FILES.fullmatch(name) and not (is_run or is_executable):
                return
            self._add_file(File(path, content.read(path, status), is_executable))

    def _add_file(self, file: File) -> None:
        self.files[self._name(file.path)] = file
        if len(self.files) > MOST_FILES:
            raise BackendError(
                f"The code in {self._home} reaches more than {MOST_FILES:,} files, such as "
                f"{self._name(file.path)}. List the folders that hold only data under not_code."
            )
        if "/node_modules/" in file.path:
            return
        self._find_programs(file.content.programs, os.path.dirname(file.path))
        if file.content.paths:
            for folder in (
                os.path.dirname(file.path),
                os.path.dirname(os.path.realpath(file.path)),
            ):
                self._follow(file.content.paths, folder)

    def _follow(self, paths: Iterable[str], folder: str) -> None:
        for path in paths:
            if path == content.TOP:
                self._add(self._project)
                continue
            # A bare `..` in a deep file is seldom meant from the top, and would take in too much.
            for base in (folder, self._home) if path.strip("./") else (folder,):
                if (base, path) not in self._followed:
                    self._followed.add((base, path))
                    self._add_matching(
                        os.path.normpath(os.path.join(base, path)).removesuffix("/*")
                    )

    def _candidate_paths(self, program: str, folder: str) -> list[str]:
        if program.startswith("~/"):
            return [os.path.expanduser(program)]
        if program.startswith("/"):
            return [program] if _is_within(program, self._project) else []
        # The computed folder is most often the file's own. Otherwise it may be any above.
        if _matching(f"{folder}/{program}"):
            return [f"{folder}/{program}"]
        above = (str(parent) for parent in (Path(self._home), *Path(self._home).parents))
        return [f"{base}/{program}" for base in above if _is_within(base, self._project)]

    def _find_programs(self, programs: Iterable[str], folder: str) -> None:
        for program in programs:
            if (folder, program) in self._searched:
                continue
            self._searched.add((folder, program))
            for candidate in self._candidate_paths(program, folder):
                for path in filter(content.is_script, _matching(os.path.normpath(candidate))):
                    self._add_matching(path)

    def _add_matching(self, path: str) -> None:
        for match in _matching(path):
            self._add(match)
            # A script finds its helpers beside it.
            file, folder = self.files.get(self._name(match)), os.path.dirname(match)
            if file and file.content.is_script and _is_within(folder, self._project):
                self._add(folder)

    def _list(self, folder: str) -> None:
        real = os.path.realpath(folder)
        if real in self._visited:
            self.files[self._name(folder)] = File(folder, Content(f"link to {self._name(real)}"))
            return
        self._visited.add(real)
        is_shared = self._is_shared(real)
        if (is_shared or _is_broad(Path(real))) and not _is_within(real, self._project):
            return
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            return
        if folder != self._home and any(entry.name == "pyvenv.cfg" for entry in entries):
            return
        for entry in entries:
            if is_scratch(folder, entry.name):
                continue
            names = _names_for(entry) if is_shared else ()
            for name in names:
                self._unnamed.setdefault(name, []).append(entry.path)
            if not names:
                self._add(entry.path)

    def _add_named(self) -> None:
        """Add the entries of shared folders that the code names. An added file may name more."""
        while self._unnamed and not self._folder_queue:
            names = frozenset(self._unnamed)
            named = set(content.names_in(self._code.text, names))
            for file in self.files.values():
                named |= content.named_by(file.path, names)
            if not named:
                return
            for name in sorted(named):
                for path in self._unnamed.pop(name):
                    self._add(path)

    def run(self) -> Tree:
        def located(path: Path) -> str:
            return str(path.resolve() if path.is_dir() else path.parent.resolve() / path.name)

        for path in sorted(self._code.executed):
            self._add(located(path), is_run=True)
        for path in sorted({*self._code.paths, *self._code.executed}):
            if os.path.exists(path):
                self._add_matching(located(path))
        self._follow(content.paths_in(self._code.text), self._home)
        self._find_programs(content.programs_in(self._code.text), self._home)
        while self._folder_queue:
            self._list(self._folder_queue.pop(0))
            self._add_named()
        return Tree(self.files)


def read(code: Code, configuration: Path, not_code: Sequence[str]) -> Tree:
    """Return the files that the code can read.

    `configuration` is the configuration file's folder, and `not_code` has the patterns to leave
    out.
    """
    return _Walk(code, configuration, not_code).run()
