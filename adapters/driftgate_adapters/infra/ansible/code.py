"""The files that decide what a playbook does."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from driftgate_adapters.infra import files
from driftgate_adapters.infra.ansible.settings import AnsibleSettings

_SOURCES = (".yml", ".yaml", ".j2")
_FOLDERS = re.compile(
    r"roles|(group_|host_)?vars|defaults|tasks|handlers|templates|files|library|module_utils"
    r"|scripts|bin|collections|\w+_plugins"
)
_READ_FROM = re.compile(
    r"""(?:\b(?:src|file|include_vars|vars_files)\s*[:=]\s*[\["'\s-]*|lookup\([^,()]*,\s*["'])"""
    r"""(?:\{\{\s*playbook_dir\s*\}\}/)?([\w.@+-][\w.@+/-]*)"""
)


def find(settings: AnsibleSettings) -> set[Path]:
    """Not everything in the folder: logs, databases and the playbook's output may be there."""
    root, playbook = settings.path, settings.inside(settings.playbook)
    found = {
        path
        for path in files.walk(root)
        if path.suffix in _SOURCES
        or files.is_script(path)
        or any(_FOLDERS.fullmatch(part) for part in path.relative_to(root).parts[:-1])
    }
    inputs = [playbook, *(settings.inside(it) for it in (*settings.inventory, *settings.var_files))]
    beside = [it.parent / name for it in inputs for name in ("group_vars", "host_vars")]
    found.update(path for it in (*inputs, *beside, root / "ansible.cfg") for path in files.walk(it))
    yaml = [path for path in found if path.suffix in (".yml", ".yaml")]
    folders = [root, playbook.parent]
    found.update(filter(files.is_script, files.named_in(yaml, folders).values()))
    for name in {
        it for path in yaml for it in _READ_FROM.findall(path.read_text(errors="replace"))
    }:
        if name.strip("./") and len(name) < 200:
            found.update(path for folder in folders for path in files.walk(folder / name))
    return found


def hashes(settings: AnsibleSettings, paths: Iterable[Path]) -> dict[str, str]:
    everything = {path for top in paths for path in files.walk(top)}
    return {os.path.relpath(path, settings.path): files.sha256(path) for path in everything}
