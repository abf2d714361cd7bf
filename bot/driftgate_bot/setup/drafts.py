"""From what a repository holds to the tables of its targets."""

import json
import re
import shutil
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from driftgate_bot.setup.discover import Found, Project

_LONGEST_NAME = 40


@dataclass(frozen=True)
class Draft:
    kind: str
    # What its name is made from, the most telling part last.
    words: tuple[str, ...]
    lines: tuple[str, ...]


def quoted(value: object) -> str:
    return json.dumps(str(value), ensure_ascii=False)


def _path(top: Path, path: Path) -> str:
    """A relative path that starts with “~” would be read as someone's home."""
    relative = str(path.relative_to(top))
    return quoted(path if relative.startswith("~") else relative)


def _binary(root: Path) -> Iterator[str]:
    """The root's own files say which program the team uses. Without them, nothing is guessed."""
    lock = root / ".terraform.lock.hcl"
    if any(root.glob("*.tofu")):
        yield 'binary = "tofu"'
    elif lock.is_file():
        tofu = "tofu" in lock.read_text(encoding="utf-8", errors="replace").lower()
        yield f'binary = "{"tofu" if tofu else "terraform"}"'
    elif shutil.which("tofu") and shutil.which("terraform"):
        yield '# binary = "tofu"   # or "terraform": both are installed, so choose one'


def _terraform(top: Path, root: Path) -> Draft:
    # The tool reads the others by itself.
    var_files = [
        f"# var_files = [{_path(top, it)}]"
        for it in sorted(root.glob("*.tfvars"))
        if it.name != "terraform.tfvars" and not it.name.endswith(".auto.tfvars")
    ]
    path = root.relative_to(top)
    lines = (f"path = {_path(top, root)}", *_binary(root), *var_files, 'every = "1h"')
    return Draft("terraform", path.parts or (top.name,), lines)


def main_playbooks(project: Project) -> tuple[Path, ...]:
    """Beside a site.yml, the others are usually one-off jobs, such as a reboot."""
    return tuple(it for it in project.playbooks if it.stem == "site") or project.playbooks


def _ansible(top: Path, project: Project) -> Iterator[Draft]:
    path, several = project.folder.relative_to(top), len(project.inventories) > 1
    for playbook in main_playbooks(project):
        for inventory in project.inventories or [None]:
            name = f"{playbook.stem}-{inventory.stem}" if inventory and several else playbook.stem
            lines = (
                f"path = {_path(top, project.folder)}",
                f"playbook = {quoted(playbook)}",
                f"inventory = {quoted(inventory)}"
                if inventory
                else '# inventory = "hosts.ini"   # unless ansible.cfg names one',
                # Check mode connects to real hosts, and a task can opt out of it.
                '# every = "1h"   # once you have seen that its check mode is harmless',
            )
            yield Draft("ansible", (*path.parts, *playbook.parent.parts, name), lines)


def _kubernetes(top: Path, folder: Path) -> Draft:
    lines = (
        f"path = {_path(top, folder)}",
        '# context = "prod"   # otherwise whichever is current when it scans',
        '# namespace = "shop"',
        '# every = "15m"',
    )
    return Draft("kubernetes", folder.relative_to(top).parts or (top.name,), lines)


def _names(draft: Draft) -> list[str]:
    """From the shortest to the longest."""
    plain = (unicodedata.normalize("NFKD", it).encode("ascii", "ignore") for it in draft.words)
    words = [word for it in plain if (word := "-".join(re.findall(r"\w+", it.decode().lower())))]
    tails = ("-".join(words[-size:]) for size in range(1, len(words) + 1))
    return [name for it in tails if (name := it[-_LONGEST_NAME:].lstrip("-_"))] or [draft.kind]


def drafts(top: Path, found: Found) -> dict[str, Draft]:
    """By name, which is as much of the path's end as no other target shares."""
    every = [_terraform(top, root) for root in found.roots]
    every += [draft for project in found.projects for draft in _ansible(top, project)]
    every += [_kubernetes(top, folder) for folder in found.manifests]
    choices = [_names(draft) for draft in every]
    named: dict[str, Draft] = {}
    for draft, names in zip(every, choices, strict=True):
        own = (it for it in names if sum(it in others for others in choices) == 1)
        name = base = next(own, names[-1])
        number = 1
        while name in named:
            number += 1
            name = f"{base}-{number}"
        named[name] = draft
    return named
