"""The part of a digest that the planned values don't show: the code that will run."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from driftgate_adapters import files
from driftgate_adapters.backends.terraform import document
from driftgate_adapters.backends.terraform.document import Json
from driftgate_core.redaction import is_credential_name

_SOURCES = (".tf", ".tf.json", ".tofu", ".tofu.json")
_DATA_READ = re.compile(r"\b(data\.\w+\.[\w-]+)(?:\[[^]]*\])?(?:\.(\w+))?")
_REMOVED = re.compile(r'^\s*"?removed"?\s*[:{].*provisioner', re.S | re.M)


@dataclass
class Files:
    """What a root's files say that its plan doesn't."""

    # The hashes of its own code and its modules'. `inputs.py` covers every other file.
    sources: dict[str, str] = field(default_factory=dict)
    # Each data source that the code mentions, with the attribute that it takes.
    data_reads: set[tuple[str, str]] = field(default_factory=set)
    # The JSON leaves out a provisioner in a `removed` block.
    runs_on_removal: bool = False
    backend: Json = field(default_factory=dict)
    # The root's folder, and its modules'.
    folders: set[Path] = field(default_factory=set, compare=False)


def _json(path: Path) -> Json:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def installed_modules(data_dir: Path) -> list[Json]:
    return list(_json(data_dir / "modules" / "modules.json").get("Modules", ()))


def recorded_backend(data_dir: Path) -> Json:
    """Return the `type` and `config` of the backend that `init` set up, if there is one."""
    return _json(data_dir / "terraform.tfstate").get("backend") or {}


def backend_of(data_dir: Path) -> Json:
    return recorded_backend(data_dir).get("config") or {}


def sources_in(folder: Path) -> list[Path]:
    return [
        path for path in folder.glob("[!.]*") if path.name.endswith(_SOURCES) and path.is_file()
    ]


def text_of(source: Path) -> str:
    return source.read_text(encoding="utf-8-sig", errors="replace")


def read_files(root: Path, data_dir: Path) -> Files:
    installed = installed_modules(data_dir)
    backend = backend_of(data_dir)
    found = Files(
        backend={key: value for key, value in backend.items() if not is_credential_name(key)}
    )
    for key, folder in {"": root, **{m["Key"]: root / m["Dir"] for m in installed}}.items():
        sources = sources_in(folder)
        found.folders.add(folder)
        found.sources.update({f"{key}/{path.name}": files.sha256(path) for path in sources})
        texts = [text_of(path) for path in sources]
        found.data_reads.update(each for text in texts for each in _DATA_READ.findall(text))
        found.runs_on_removal |= any(map(_REMOVED.search, texts))
    return found


def provisioners(entry: Json, block: Json, code_files: Sequence[Files]) -> list[Json]:
    """Return the provisioners that may run. They run only on create or destroy."""
    actions = entry["change"]["actions"]
    if not block and "delete" in actions and any(each.runs_on_removal for each in code_files):
        return [{"type": "any provisioner of a removed block"}]
    return list(block.get("provisioners") or ()) if {"create", "delete"} & {*actions} else []


def undecided(entry: Json, block: Json) -> Json:
    """Return the arguments that the code sets, but whose value the plan doesn't know yet."""
    unknown = entry["change"].get("after_unknown")
    return {
        name: expression
        for name, expression in (block.get("expressions") or {}).items()
        if isinstance(unknown, dict) and document.any_true(unknown.get(name))
    }


def facts(plan: Json, entries: Sequence[Json], code_files: Sequence[Files]) -> Json:
    """Return what decides the outcome besides the values in `entries`, which are about to change.

    Expressions in the JSON lose their text and stop at locals. So wherever the outcome depends on
    one, all the code counts. Otherwise an edit that leaves the values alone keeps its approval.
    """
    declared = document.declarations(plan)
    blocks = [
        (entry, *declared.get(document.without_keys(entry["address"]), ("", {})))
        for entry in entries
    ]
    configuration = plan.get("configuration") or {}
    providers = configuration.get("provider_config") or {}
    inputs = {
        ("module." if provider.get("module_address") else "") + document.without_keys(name)
        for provider in providers.values()
        for name in document.references(provider)
    }
    indirect = any(not name.startswith("var.") for name in inputs)
    runs_code = any(provisioners(entry, block, code_files) for entry, _, block in blocks)
    open_ended = runs_code or any(undecided(entry, block) for entry, _, block in blocks)
    root_variables = (configuration.get("root_module") or {}).get("variables") or {}

    def matters(name: str) -> bool:
        # A provider's credentials can be renewed between review and run without changing the run.
        if root_variables.get(name, {}).get("sensitive") or is_credential_name(name):
            return open_ended and f"var.{name}" not in inputs
        return open_ended or indirect or f"var.{name}" in inputs

    found: Json = {
        "backend": [each.backend for each in code_files],
        "providers": providers,
        "chosen": [block.get("provider_config_key") for _, _, block in blocks],
        "variables": {k: v for k, v in (plan.get("variables") or {}).items() if matters(k)},
    }
    if open_ended or indirect:
        found["code"] = [each.sources for each in code_files]
    if open_ended:
        named = {
            prefix + document.without_keys(name)
            for entry, prefix, block in blocks
            for name in document.references(
                [provisioners(entry, block, code_files), undecided(entry, block)]
            )
        }
        reads = {read for each in code_files for read in each.data_reads if read[0] not in inputs}
        found["read"] = _values_read(plan, named, reads)
    return found


def _values_read(plan: Json, named: set[str], reads: set[tuple[str, str]]) -> Json:
    """Return the resources that unknown values refer to, and the data that locals may pass them.

    Only the attributes that the code takes count, as many data sources differ on every read.
    """
    found = {}
    for resource in document.prior_resources(plan):
        address, values = resource["address"], resource.get("values") or {}
        if resource.get("mode") == "data":
            short = f"data.{resource['type']}.{resource['name']}"
            taken = {attribute for source, attribute in reads if source == short}
            found[address] = values if "" in taken else {name: values.get(name) for name in taken}
        elif document.without_keys(address) in named:
            found[address] = values
    return found
