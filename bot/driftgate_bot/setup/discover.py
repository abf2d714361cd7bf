"""Finding what there is to watch in a repository."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from driftgate_adapters.infra import files

_LOCAL_MODULE = re.compile(r'^[^#\n]*\bsource\s*=\s*"(\.\.?/[^"]*)"', re.M)
_PLAY = re.compile(r"^(- |  )(hosts|(ansible\.builtin\.)?import_playbook):[ \t]*(.*)", re.M)
_MANIFEST = re.compile(r"^apiVersion:.*^kind:|^kind:.*^apiVersion:", re.M | re.S)
_INVENTORY = re.compile(r"(hosts|inventory)(\.(ini|ya?ml))?|inventories")
_NOT_DEPLOYED = {"modules", "examples", "example", "test", "tests", "molecule", "roles", "vendor"}
_LARGEST = 2**20


@dataclass(frozen=True)
class Playbook:
    folder: Path
    # These two are relative to the folder.
    file: Path
    inventories: tuple[Path, ...]


@dataclass(frozen=True)
class Found:
    roots: list[Path]
    playbooks: list[Playbook]
    manifests: list[Path]


def _text(path: Path) -> str:
    small = path.stat().st_size <= _LARGEST
    return path.read_text(encoding="utf-8-sig", errors="replace") if small else ""


def _inventories(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if _INVENTORY.fullmatch(path.name):
            # A folder of folders has one inventory for each environment.
            parts = sorted(it for it in path.glob("*/") if not it.name.endswith("_vars"))
            yield from (each.relative_to(folder) for each in parts or [path])


def _playbook(top: Path, path: Path) -> Playbook:
    """Ansible is run from where its settings or inventory are, which may be above the playbook."""
    for folder in (it for it in path.parents if it.is_relative_to(top)):
        inventories = tuple(_inventories(folder))
        if inventories or (folder / "ansible.cfg").exists():
            return Playbook(folder, path.relative_to(folder), inventories)
    return Playbook(path.parent, Path(path.name), ())


def discover(top: Path) -> Found:
    everything = list(files.walk(top))
    deployed = [it for it in everything if not _NOT_DEPLOYED & set(it.relative_to(top).parts[:-1])]
    code = [path for path in deployed if path.suffix in (".tf", ".tofu")]
    modules = {
        (it.parent / name).resolve() for it in code for name in _LOCAL_MODULE.findall(_text(it))
    }
    yaml = {path: _text(path) for path in deployed if path.suffix in (".yml", ".yaml")}
    plays = {
        path: _PLAY.findall(text)
        for path, text in yaml.items()
        if re.search(r"^- ", text, re.M) and not re.search(r"^\w", text, re.M)
    }
    imported = {
        (path.parent / value.strip("\"' ")).resolve()
        for path, found in plays.items()
        for _, key, _, value in found
        if key != "hosts"
    }
    charts = [path.parent for path in yaml if path.name == "Chart.yaml"]
    manifests = {
        path.parent
        for path, text in yaml.items()
        if _MANIFEST.search(text) and not any(path.is_relative_to(chart) for chart in charts)
    }
    return Found(
        roots=sorted({path.parent for path in code if path.parent.resolve() not in modules}),
        playbooks=[
            _playbook(top, path)
            for path, found in plays.items()
            if found and path.resolve() not in imported
        ],
        manifests=sorted(manifests),
    )
