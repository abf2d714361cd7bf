"""What a root's files say that the plan's JSON leaves out."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from driftgate_adapters.backends.terraform import code, hcl
from driftgate_adapters.backends.terraform.document import Json, without_keys
from driftgate_adapters.backends.terraform.resources import Resource

_ALL = "all"
_COMMIT = re.compile(r"[?&]ref=[0-9a-f]{40}(&|$)")
_EXACT_VERSION = re.compile(r"=?\s*v?\d+\.\d+\.\d+\S*")


@dataclass
class Declaration:
    """The `dynamic` blocks and ignored attributes of one `resource` block."""

    dynamic: set[str] = field(default_factory=set)
    # The attributes that `ignore_changes` names, in whole or in part.
    ignored: set[str] = field(default_factory=set)

    def ignores(self, attribute: str) -> bool:
        return bool({attribute, _ALL} & self.ignored)


@dataclass
class _File:
    # By type and name.
    resources: defaultdict[tuple[str, str], Declaration] = field(
        default_factory=lambda: defaultdict(Declaration)
    )
    # The version that each module call asks for, by its name.
    versions: dict[str, Any] = field(default_factory=dict)


def _first_word(traversal: object) -> str:
    found = re.search(r"[\w-]+", str(traversal))
    return found[0] if found else ""


def _read_hcl(name: str, text: str) -> _File:
    found, file = _File(), hcl.parse(name, text)
    for block in (each for each in file.blocks("resource") if len(each.labels) == 3):
        declared = found.resources[block.labels[1], block.labels[2]]
        declared.dynamic.update(each.labels[-1] for each in block.blocks("dynamic"))
        for lifecycle in block.blocks("lifecycle"):
            if listed := lifecycle.entries.get("ignore_changes"):
                items = listed.value.of("expression") or [listed.value]
                declared.ignored.update(_first_word(each.text) for each in items)
    for call in file.blocks("module"):
        if version := call.entries.get("version"):
            found.versions[call.labels[-1]] = version.value.literal
    return found


def json_blocks(value: Any) -> list[Json]:
    """Return a value's blocks. In JSON syntax, any block may be written as a list of them."""
    return [
        block
        for block in (value if isinstance(value, list) else [value])
        if isinstance(block, dict)
    ]


def _labelled(value: Any) -> Iterator[tuple[str, Json]]:
    for block in json_blocks(value):
        yield from ((label, body) for label, inner in block.items() for body in json_blocks(inner))


def _read_json(text: str) -> _File:
    found = _File()
    for file in json_blocks(json.loads(text)):
        for kind, named in _labelled(file.get("resource")):
            for name, body in _labelled(named):
                declared = found.resources[kind, name]
                declared.dynamic.update(label for label, _ in _labelled(body.get("dynamic")))
                for lifecycle in json_blocks(body.get("lifecycle")):
                    listed = lifecycle.get("ignore_changes", [])
                    items = listed if isinstance(listed, list) else [listed]
                    declared.ignored.update(map(_first_word, items))
        found.versions |= {
            name: call.get("version") for name, call in _labelled(file.get("module"))
        }
    return found


@lru_cache(maxsize=512)
def _parse(name: str, text: str) -> _File:
    if not re.search(r'ignore_changes|\b(dynamic|module)("|\s+["\w])', text):
        return _File()
    try:
        return _read_json(text) if name.endswith(".json") else _read_hcl(name, text)
    except ValueError:
        # The tool says what is wrong with it.
        return _File()


class Source:
    """The root's own code, and that of the modules that are installed for it."""

    def __init__(self, root: Path, data_dir: Path) -> None:
        self._installed = code.installed_modules(data_dir)
        self._folders = {"": root} | {
            module["Key"]: root / module["Dir"] for module in self._installed
        }
        self._read: dict[str, list[_File]] = {}

    def _files(self, module: str) -> list[_File]:
        if module not in self._read:
            paths = code.sources_in(self._folders[module]) if module in self._folders else []
            self._read[module] = [_parse(path.name, code.text_of(path)) for path in paths]
        return self._read[module]

    def declaration(self, resource: Resource) -> Declaration:
        """Return a resource's declaration, with whatever override files add to it."""
        entry, merged = resource.entry, Declaration()
        module = ".".join(without_keys(entry.get("module_address", "")).split(".")[1::2])
        for file in self._files(module):
            if found := file.resources.get((entry["type"], entry["name"])):
                merged.dynamic |= found.dynamic
                merged.ignored |= found.ignored
        return merged

    def has_unpinned_modules(self) -> bool:
        """Whether a new `init` might fetch other code, as for a branch or a range of versions."""
        return any(self._is_unpinned(module) for module in self._installed if module["Key"])

    def _is_unpinned(self, module: Json) -> bool:
        if module["Source"].startswith((".", "/")) or _COMMIT.search(module["Source"]):
            return False
        caller, _, name = module["Key"].rpartition(".")
        asked = (file.versions.get(name) for file in self._files(caller))
        return not any(_EXACT_VERSION.fullmatch(str(each)) for each in asked)
