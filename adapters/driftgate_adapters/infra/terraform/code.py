"""The part of a digest that the planned values don't show: the code that will run."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from driftgate_adapters.infra.terraform import document
from driftgate_adapters.infra.terraform.document import Json
from driftgate_core.redaction import is_secret_name

_SOURCES = (".tf", ".tf.json", ".tofu", ".tofu.json")
_SCRIPTS = (".sh", ".bash", ".py", ".rb", ".pl", ".js", ".ps1", ".sql", ".yml", ".yaml")
_TEMPLATES = (".tpl", ".tftpl", ".tmpl")
_PATH_LIKE = re.compile(r"[\w.@+/-]+")


@dataclass(frozen=True)
class Files:
    """Hashes of a root's code, and of the scripts and templates that it names."""

    sources: dict[str, str] = field(default_factory=dict)
    templates: dict[str, str] = field(default_factory=dict)
    scripts: dict[str, str] = field(default_factory=dict)


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(root: Path, data_dir: Path) -> Files:
    manifest = data_dir / "modules" / "modules.json"
    installed = json.loads(manifest.read_bytes())["Modules"] if manifest.exists() else []
    files = Files()
    for key, folder in {"": root, **{m["Key"]: root / m["Dir"] for m in installed}}.items():
        words: set[str] = set()
        for path in folder.glob("[!.]*"):
            if path.name.endswith(_SOURCES) and path.is_file():
                files.sources[f"{key}/{path.name}"] = _hash(path)
                words.update(_PATH_LIKE.findall(path.read_text(errors="replace")))
        for word in words:
            # What follows `${path.module}` looks like an absolute path, and may be one.
            inside = word.lstrip("/")
            places = [folder / inside, root / inside, *[Path(word)] * word.endswith(_SCRIPTS)]
            for number, path in enumerate(dict.fromkeys(places)):
                if not os.path.isfile(path):  # noqa: PTH113 - it takes a name that is too long
                    continue
                if word.endswith(_TEMPLATES):
                    files.templates[f"{key}/{number}/{word}"] = _hash(path)
                elif word.endswith(_SCRIPTS) or (os.access(path, os.X_OK) and _has_shebang(path)):
                    files.scripts[f"{key}/{number}/{word}"] = _hash(path)
    return files


def _has_shebang(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"#!"


def provisioners(entry: Json, block: Json) -> list[Json]:
    """Those that may run, which they do only when a resource is made or destroyed."""
    runs = {"create", "delete"}.intersection(entry["change"]["actions"])
    return list(block.get("provisioners") or ()) if runs else []


def _decided_later(entry: Json, block: Json) -> bool:
    """Whether the code sets an argument whose value the plan doesn't know yet."""
    unknown = entry["change"].get("after_unknown")
    arguments = block.get("expressions") or {}
    return isinstance(unknown, dict) and any(
        document.any_true(unknown.get(name)) for name in arguments
    )


def facts(plan: Json, entries: Sequence[Json], files: Sequence[Files]) -> Json:
    """What decides the outcome besides the values in `entries`, which are about to change.

    Expressions in the JSON lose their text and stop at locals. So wherever the outcome hangs on
    one, all the code counts. Otherwise an edit that leaves the values alone keeps its approval.
    """
    declared = document.declarations(plan)
    blocks = [
        (entry, *declared.get(document.without_keys(entry["address"]), ("", {})))
        for entry in entries
    ]
    configuration = plan.get("configuration") or {}
    providers = configuration.get("provider_config") or {}
    inputs = {name.split("[")[0] for name in document.references(providers)}
    indirect = any(not name.startswith("var.") for name in inputs)
    runs_code = any(provisioners(entry, block) for entry, _, block in blocks)
    open_ended = runs_code or any(_decided_later(entry, block) for entry, _, block in blocks)
    root_variables = (configuration.get("root_module") or {}).get("variables") or {}

    def matters(name: str) -> bool:
        # A provider's credentials can be renewed between review and run without changing the run.
        credential = root_variables.get(name, {}).get("sensitive") or is_secret_name(name)
        if credential:
            return open_ended and f"var.{name}" not in inputs
        return open_ended or indirect or f"var.{name}" in inputs

    found: Json = {
        "providers": providers,
        "chosen": [block.get("provider_config_key") for _, _, block in blocks],
        "variables": {k: v for k, v in (plan.get("variables") or {}).items() if matters(k)},
    }
    if open_ended or indirect:
        found["code"] = [(each.sources, each.templates) for each in files]
    if runs_code:
        named = {
            prefix + document.without_keys(name)
            for entry, prefix, block in blocks
            for name in document.references(provisioners(entry, block))
        }
        found["scripts"] = [each.scripts for each in files]
        found["read"] = {
            resource["address"]: resource.get("values")
            for resource in document.prior_resources(plan)
            if document.without_keys(resource["address"]) in named
        }
    return found
