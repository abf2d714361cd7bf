"""Finding the playbooks and inventories in a repository, for `driftgate init`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from driftgate_adapters.backends._shared.discovery import (
    Discovery,
    Draft,
    SourceTree,
    quoted,
    quoted_path,
    small_text,
)

_IMPORTS = ("import_playbook", "ansible.builtin.import_playbook")
_MAYBE_PLAYS = re.compile(r"\b(hosts|import_playbook):")
_INVENTORY = re.compile(r"(hosts|inventory)(\.(ini|ya?ml))?|inventories")
_NAMED_FOR_A_STAGE = re.compile(r"(prod|production|staging|dev|development)(\.ini)?")


@dataclass(frozen=True)
class Project:
    """A folder that Ansible is run from. The other paths are relative to it."""

    folder: Path
    playbooks: tuple[Path, ...]
    inventories: tuple[Path, ...]


def _plays(text: str) -> list[dict[str, Any]]:
    """Return a playbook's plays, or an empty list if the text isn't a playbook."""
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
            inside = [
                entry for entry in sorted(path.glob("[!.]*")) if not entry.name.endswith("_vars")
            ]
            staged = [
                entry for entry in inside if entry.is_dir() or _NAMED_FOR_A_STAGE.match(entry.name)
            ]
            choices = [entry for entry in inside if entry.suffix != ".md"] if staged else [path]
            yield from (each.relative_to(folder) for each in choices)
        elif named and path.is_file() and not _plays(small_text(path)):
            yield Path(path.name)


def _project_folder(top: Path, playbook: Path) -> Path:
    """Return the folder to run Ansible from: the nearest one with its config or an inventory."""
    for folder in (parent for parent in playbook.parents if parent.is_relative_to(top)):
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
    by_folder: dict[Path, list[Path]] = {}
    for path in playbooks:
        if path.resolve() not in imported:
            folder = _project_folder(top, path)
            by_folder.setdefault(folder, []).append(path.relative_to(folder))
    return [
        Project(folder, tuple(by_folder[folder]), tuple(_inventories(folder)))
        for folder in sorted(by_folder)
    ]


def _main_playbooks(project: Project) -> tuple[Path, ...]:
    """Return site.yml if there is one: the others are then usually one-off jobs, like a reboot."""
    return (
        tuple(playbook for playbook in project.playbooks if playbook.stem == "site")
        or project.playbooks
    )


def _drafts(top: Path, project: Project) -> Iterator[Draft]:
    path, several = project.folder.relative_to(top), len(project.inventories) > 1
    for playbook in _main_playbooks(project):
        for inventory in project.inventories or [None]:
            name = f"{playbook.stem}-{inventory.stem}" if inventory and several else playbook.stem
            lines = (
                f"path = {quoted_path(top, project.folder)}",
                f"playbook = {quoted(playbook)}",
                f"inventory = {quoted(inventory)}"
                if inventory
                else '# inventory = "hosts.ini"   # unless ansible.cfg names one',
                # Check mode connects to real hosts, and a task can opt out of it.
                '# every = "1h"   # once you have seen that its check mode is harmless',
            )
            place = (path / inventory.with_suffix("") if inventory else path).parts
            yield Draft("ansible", (*path.parts, *playbook.parent.parts, name), lines, place)


def discover(tree: SourceTree) -> Discovery:
    projects = _projects(tree.top, tree.yaml_texts)
    jobs = [
        str((project.folder / playbook).relative_to(tree.top))
        for project in projects
        for playbook in project.playbooks
        if playbook not in _main_playbooks(project)
    ]
    return Discovery(
        [draft for project in projects for draft in _drafts(tree.top, project)],
        order=20,
        left_out={"Other playbooks, which may be one-off jobs:": jobs},
    )
