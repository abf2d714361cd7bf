"""What a unit's configuration says: its files, dependencies and hooks."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from driftgate_adapters.backends._shared.discovery import small_text
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terragrunt.settings import UNIT_FILES
from driftgate_core.errors import BackendError

DISABLED = "enabled = false"
_HOOKS = ("before_hook", "after_hook", "error_hook")
# What a run asks of Terragrunt, and the steps that Terragrunt adds.
_COMMANDS = {"terragrunt-read-config", "init-from-module", "init", "plan", "apply"}
_CONFIGURATION = (".hcl", ".hcl.json")
_COMMENT = re.compile(r"^[ \t]*(#|//).*$", re.M)
_FILE_NAME = re.compile(r'[\w@+./-]*\w\.\w+(?=")')
_DECLARED = re.compile(r'^\s*dependency\s+"?([\w-]+)', re.M)
_ANY_DEPENDENCY = re.compile(r'\bdependency\b(?!\s*\.\s*\w|\s+["\w]|"\s*:)')


@dataclass(frozen=True)
class Dependency:
    name: str
    folder: Path
    mocks: Json = field(repr=False)
    # The outputs that the unit's code mentions. None where that can't be told.
    used: tuple[str, ...] | None
    # The setting because of which its real outputs are never read, if there is one.
    unread_because: str = ""
    # How mocks fill the gaps in the real outputs: "no_merge", "shallow" or "deep_map_only".
    merge: str = "no_merge"


@dataclass(frozen=True)
class Hook:
    kind: str
    name: str
    commands: tuple[str, ...]
    execute: tuple[str, ...] = field(repr=False)
    # Empty for the working copy.
    working_dir: str = ""

    def describe(self) -> str:
        return f"{self.kind} {self.name} ({', '.join(self.commands)}): {shlex.join(self.execute)}"


def config_file(folder: Path) -> Path:
    for name in UNIT_FILES:
        if (folder / name).is_file():
            return folder / name
    raise BackendError(f"{folder} has no {UNIT_FILES[0]}. Check the target's path.")


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _code_in(path: Path) -> str:
    return _COMMENT.sub("", small_text(path))


def _named_files(text: str, folders: Iterable[Path]) -> Iterator[Path]:
    """Yield the files that the code may read with `file()`, which Terragrunt doesn't report."""
    names = {name.lstrip("/") for name in _FILE_NAME.findall(text)} - set(UNIT_FILES)
    paths = (_normal(folder / name) for folder in folders for name in names)
    return filter(os.path.isfile, paths)


def _outputs_used(name: str, text: str) -> tuple[str, ...] | None:
    if _ANY_DEPENDENCY.search(text):
        return None
    mention = (
        rf"\bdependency\s*\.\s*{re.escape(name)}(?![\w-])"
        r'(?:\.outputs(?:\.([\w-]+)|\["([\w-]+)"\])|\.(config_path|enabled)\b)?'
    )
    found = [(key or quoted) for key, quoted, other in re.findall(mention, text) if not other]
    return tuple(sorted(set(found))) if all(found) else None


def _dependency_blocks(value: object) -> Iterator[Json]:
    """Yield the blocks of the configurations that `read_terragrunt_config` put in the locals."""
    if isinstance(value, dict) and {"name", "config_path", "mock_outputs"} <= value.keys():
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _dependency_blocks(inner)


class Unit:
    def __init__(self, folder: Path, rendered: Json, reported: Iterable[Path]) -> None:
        """`reported` are the files that Terragrunt says the unit reads."""
        self.folder, self.rendered = folder, rendered
        self._terraform: Json = rendered.get("terraform") or {}
        read = [config_file(folder), *map(_normal, reported)]
        # Its own file first, then those that it includes or reads.
        self.config_files = [*dict.fromkeys(p for p in read if p.name.endswith(_CONFIGURATION))]
        self._texts = {path: _code_in(path) for path in self.config_files}
        folders = {folder, *folder.parents, *(path.parent for path in self.config_files)}
        named = [*_named_files(self._text, folders - {Path(folder.anchor)})]
        # Terragrunt doesn't report a file that only the inputs read.
        self._texts |= {path: _code_in(path) for path in named if path.suffix == ".hcl"}
        self.files = sorted({*read, *named, *filter(os.path.isfile, self._arguments())})

    @property
    def _text(self) -> str:
        return "\n".join(self._texts.values())

    def _arguments(self) -> Iterator[Path]:
        """Yield what may be a file among the hooks' arguments and the extra arguments."""
        words = [word for hook in self.hooks for word in hook.execute[1:]]
        # A program of the system's, such as /bin/sh, differs between workers.
        programs = (word for hook in self.hooks for word in hook.execute[:1])
        words += [word for word in programs if not word.startswith(("/bin/", "/usr/"))]
        for extra in (self._terraform.get("extra_arguments") or {}).values():
            words += [word.removeprefix("-var-file=") for word in extra.get("arguments") or ()]
            words += extra.get("required_var_files") or ()
            words += extra.get("optional_var_files") or ()
        return (_normal(self.folder / word) for word in words)

    @property
    def repository(self) -> Path | None:
        """The top of the git checkout that it is in."""
        folders = (self.folder, *self.folder.parents)
        return next((folder for folder in folders if (folder / ".git").exists()), None)

    @property
    def source(self) -> str:
        return str(self._terraform.get("source") or "")

    @property
    def module(self) -> Path | None:
        """The folder that `terraform.source` names, if it is on this machine."""
        source = self.source.removeprefix("file://")
        folder = _normal(self.folder / source)
        return folder if source and "::" not in source and os.path.isdir(folder) else None  # noqa: PTH112

    @property
    def hooks(self) -> list[Hook]:
        """The hooks that a run can start."""
        return [
            Hook(kind, name, commands, tuple(hook["execute"]), hook.get("working_dir") or "")
            for kind in _HOOKS
            for name, hook in (self._terraform.get(kind) or {}).items()
            if hook.get("if") is not False
            and (commands := tuple(each for each in hook["commands"] if each in _COMMANDS))
        ]

    @property
    def hook_paths(self) -> list[Path]:
        """The folders that the hooks run in, and the paths in the project that they name."""
        top = self.repository or os.path.commonpath([path.parent for path in self.config_files])
        inside = re.compile(rf"{re.escape(str(top))}(?![\w.-])[\w.@+/-]*")
        found = set[Path]()
        for hook in self.hooks:
            words = "\n".join(hook.execute)
            found.update(map(Path, inside.findall(words)))
            if hook.working_dir:
                folder = self.folder / hook.working_dir
                found.update([folder, *filter(os.path.isfile, map(folder.joinpath, words.split()))])
        return sorted(map(_normal, found))

    @property
    def dependencies(self) -> list[Dependency]:
        own, read = (_dependency_blocks(self.rendered.get(key)) for key in ("dependency", "locals"))
        return [
            *(self._dependency(block, self.folder) for block in own),
            *(self._dependency(block, self._declared_in(block["name"])) for block in read),
        ]

    def _declared_in(self, name: str) -> Path:
        """Return the folder of the file, other than the unit's own, that has this dependency."""
        others = [*self._texts.items()][1:]
        folders = (path.parent for path, text in others if name in _DECLARED.findall(text))
        return next(folders, self.folder)

    @property
    def hidden_merges(self) -> list[Path]:
        """The files with a dependency that may merge in mocks, and that a render doesn't show."""
        shown = {each.name for each in self.dependencies}
        return [
            path
            for path, text in self._texts.items()
            if "mock_outputs_merge" in text and not shown.issuperset(_DECLARED.findall(text))
        ]

    def _dependency(self, block: Json, base: Path) -> Dependency:
        unread_because = ""
        if block.get("enabled") is False:
            unread_because = DISABLED
        elif block.get("skip"):
            unread_because = "skip_outputs = true"
        by_older_key = "shallow" if block.get("mock_outputs_merge_with_state") else "no_merge"
        return Dependency(
            block["name"],
            self.unit_at(base / (block["config_path"] or ".")),
            block["mock_outputs"] or {},
            _outputs_used(block["name"], self._text),
            unread_because,
            block.get("mock_outputs_merge_strategy_with_state") or by_older_key,
        )

    @property
    def runs_after(self) -> list[Path]:
        """The units in its `dependencies` block, whose outputs it doesn't read."""
        paths = (self.rendered.get("dependencies") or {}).get("paths") or ()
        return [self.unit_at(path) for path in paths]

    def unit_at(self, written: str | Path) -> Path:
        path = _normal(self.folder / written)
        return path.parent if path.name.endswith(_CONFIGURATION) else path
