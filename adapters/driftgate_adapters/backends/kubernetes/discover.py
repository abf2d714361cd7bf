"""Finding the folders of manifests in a repository, for `driftgate init`."""

import re
from pathlib import Path

from driftgate_adapters.backends._shared.discovery import (
    Discovery,
    Draft,
    SourceTree,
    quoted_path,
)


def _manifests(texts: dict[Path, str]) -> list[Path]:
    charts = [path.parent for path in texts if path.name == "Chart.yaml"]
    folders = {
        path.parent
        for path, text in texts.items()
        if all(re.search(f"^{key}:", text, re.M) for key in ("apiVersion", "kind"))
    }
    folders = {folder for folder in folders if not any(map(folder.is_relative_to, charts))}
    built = {path.parent: text for path, text in texts.items() if path.stem == "kustomization"}
    bases = {
        (folder / name).resolve()
        for folder, text in built.items()
        for name in re.findall(r"[\w./-]+", text)
        if len(name) < 200 and name.strip("./")
    }
    plain = {folder for folder in folders if not any(map(folder.is_relative_to, built))}
    # A folder is read with those inside it, and a base only through what builds on it.
    outermost = (
        folder for folder in plain if not any(parent in plain for parent in folder.parents)
    )
    return sorted(folder for folder in (*outermost, *built) if folder.resolve() not in bases)


def _draft(top: Path, folder: Path) -> Draft:
    lines = (
        f"path = {quoted_path(top, folder)}",
        '# context = "prod"   # otherwise whichever is current when it scans',
        '# namespace = "shop"',
        '# every = "15m"',
    )
    parts = folder.relative_to(top).parts
    return Draft("kubernetes", parts or (top.name,), lines, parts)


def discover(tree: SourceTree) -> Discovery:
    return Discovery([_draft(tree.top, folder) for folder in _manifests(tree.yaml_texts)], order=30)
