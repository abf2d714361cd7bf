"""Finding what there is to watch in a repository."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from driftgate_adapters import files

_TERRAFORM = (".tf", ".tofu", ".tf.json", ".tofu.json")
_LOCAL_MODULE = re.compile(r'^[^#\n]*\bsource"?\s*[=:]\s*"(\.\.?/[^"]*)"', re.M)
_IMPORTS = ("import_playbook", "ansible.builtin.import_playbook")
_MAYBE_PLAYS = re.compile(r"\b(hosts|import_playbook):")
_INVENTORY = re.compile(r"(hosts|inventory)(\.(ini|ya?ml))?|inventories")
_NAMED_FOR_A_STAGE = re.compile(r"(prod|production|staging|dev|development)(\.ini)?")
_NOT_DEPLOYED = {
    *("modules", "roles", "ansible_collections", "vendor"),
    *("example", "examples", "test", "tests", "molecule"),
}
# In one of these, a folder named “test” is an environment like any other.
_ENVIRONMENTS = {"env", "envs", "environments", "live", "stacks", "overlays"}
_LARGEST = 2**20


@dataclass(frozen=True)
class Project:
    """A folder that Ansible is run from. The other paths are relative to it."""

    folder: Path
    playbooks: tuple[Path, ...]
    inventories: tuple[Path, ...]


@dataclass(frozen=True)
class Found:
    roots: list[Path]
    projects: list[Project]
    manifests: list[Path]


def _text(path: Path) -> str:
    try:
        small = path.stat().st_size <= _LARGEST
        return path.read_text(encoding="utf-8-sig", errors="replace") if small else ""
    except OSError:
        return ""


def _is_deployed(path: Path) -> bool:
    folders = path.parts[:-1]
    return not any(
        name in _NOT_DEPLOYED and parent not in _ENVIRONMENTS
        for parent, name in zip(("", *folders), folders, strict=False)
    )


def _roots(code: list[Path]) -> list[Path]:
    called = {
        (it.parent / name).resolve() for it in code for name in _LOCAL_MODULE.findall(_text(it))
    }
    return sorted({path.parent for path in code if path.parent.resolve() not in called})


def _plays(text: str) -> list[dict[str, Any]]:
    """Empty unless the text is a playbook."""
    try:
        # This loader makes only strings, lists and dicts, whatever the tags say.
        plays: Any = yaml.load(text, yaml.BaseLoader) if _MAYBE_PLAYS.search(text) else []
    except (yaml.YAMLError, RecursionError):
        return []
    valid = isinstance(plays, list) and all(
        isinstance(play, dict) and play.keys() & {"hosts", *_IMPORTS} for play in plays
    )
    return plays if valid else []


def _inventories(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        named = _INVENTORY.fullmatch(path.name) or _NAMED_FOR_A_STAGE.fullmatch(path.name)
        if _INVENTORY.fullmatch(path.name) and path.is_dir():
            # Given the folder, Ansible would take production and staging as one.
            inside = [it for it in sorted(path.glob("[!.]*")) if not it.name.endswith("_vars")]
            staged = [it for it in inside if it.is_dir() or _NAMED_FOR_A_STAGE.match(it.name)]
            choices = [it for it in inside if it.suffix != ".md"] if staged else [path]
            yield from (each.relative_to(folder) for each in choices)
        elif named and path.is_file() and not _plays(_text(path)):
            yield Path(path.name)


def _home(top: Path, playbook: Path) -> Path:
    """Ansible is run from where its settings or inventory are, which may be above the playbook."""
    for folder in (it for it in playbook.parents if it.is_relative_to(top)):
        if (folder / "ansible.cfg").exists() or any(_inventories(folder)):
            return folder
    return playbook.parent


def _projects(top: Path, texts: dict[Path, str]) -> list[Project]:
    playbooks = {path: plays for path, text in texts.items() if (plays := _plays(text))}
    imported = {
        (path.parent / str(play[key])).resolve()
        for path, plays in playbooks.items()
        for play in plays
        for key in play.keys() & _IMPORTS
    }
    homes: dict[Path, list[Path]] = {}
    for path in playbooks:
        if path.resolve() not in imported:
            folder = _home(top, path)
            homes.setdefault(folder, []).append(path.relative_to(folder))
    return [Project(it, tuple(homes[it]), tuple(_inventories(it))) for it in sorted(homes)]


def _manifests(texts: dict[Path, str]) -> list[Path]:
    charts = [path.parent for path in texts if path.name == "Chart.yaml"]
    folders = {
        path.parent
        for path, text in texts.items()
        if all(re.search(f"^{key}:", text, re.M) for key in ("apiVersion", "kind"))
    }
    folders = {it for it in folders if not any(map(it.is_relative_to, charts))}
    built = {path.parent: text for path, text in texts.items() if path.stem == "kustomization"}
    bases = {
        (folder / name).resolve()
        for folder, text in built.items()
        for name in re.findall(r"[\w./-]+", text)
        if len(name) < 200 and name.strip("./")
    }
    plain = {it for it in folders if not any(map(it.is_relative_to, built))}
    # A folder is read with those inside it, and a base only through what builds on it.
    outermost = (it for it in plain if not any(parent in plain for parent in it.parents))
    return sorted(it for it in (*outermost, *built) if it.resolve() not in bases)


def discover(top: Path) -> Found:
    deployed = [path for path in files.walk(top) if _is_deployed(path.relative_to(top))]
    # A name that isn't text can't be written in the configuration.
    deployed = [path for path in deployed if str(path.relative_to(top)).isprintable()]
    texts = {path: _text(path) for path in deployed if path.suffix in (".yml", ".yaml")}
    code = [path for path in deployed if path.name.endswith(_TERRAFORM)]
    return Found(_roots(code), _projects(top, texts), _manifests(texts))
