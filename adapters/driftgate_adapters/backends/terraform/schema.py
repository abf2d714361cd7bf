"""What the providers' schemas say about the resource types that a root uses."""

import json
import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terraform.reader import LARGE_PLAN
from driftgate_adapters.files import off_the_loop
from driftgate_adapters.process.offload import offload
from driftgate_core.errors import BackendError


@dataclass(frozen=True)
class Schema:
    """Of one resource type, or of a block inside one."""

    block: Json
    version: int = 0

    @property
    def attributes(self) -> Json:
        return dict(self.block.get("attributes", {}))

    @property
    def blocks(self) -> Json:
        return dict(self.block.get("block_types", {}))

    def _attribute(self, name: str) -> Json:
        return dict(self.block.get("attributes", {}).get(name, {}))

    def is_block(self, name: str) -> bool:
        return name in self.block.get("block_types", {})

    def is_required(self, name: str) -> bool:
        if self.is_block(name):
            return bool(self.block["block_types"][name].get("min_items"))
        return bool(self._attribute(name).get("required"))

    def can_be_set(self, name: str) -> bool:
        """False for what only the provider fills in, such as an ARN or a count."""
        optional = self.is_block(name) or self._attribute(name).get("optional")
        return name != "id" and bool(optional or self.is_required(name))

    def follows_reality(self, name: str) -> bool:
        """Whether a plan may take any live value as right, where the code leaves it out.

        The schema says so of an attribute, but not of a block.
        """
        computed = self.is_block(name) or self._attribute(name).get("computed")
        return bool(computed) and self.can_be_set(name)

    def is_collection(self, name: str) -> bool:
        if self.is_block(name):
            about = self.block["block_types"][name]
            return about["nesting_mode"] in ("set", "list") and about.get("max_items") != 1
        kind = self._attribute(name).get("type")
        return isinstance(kind, list) and kind[0] in ("set", "list")

    def shape(self, name: str) -> object:
        """Equal for two attributes that hold the same kind of value."""
        return self.inside(name) if self.is_block(name) else self._attribute(name).get("type")

    def inside(self, name: str) -> "Schema":
        return Schema(self.block["block_types"][name]["block"])


def _without_prose(node: Json) -> Json:
    return {key: item for key, item in node.items() if not _is_prose(key, item)}


def _is_prose(key: str, item: object) -> bool:
    """An attribute that is called `description` has an object for its value."""
    return key in ("description", "description_kind") and isinstance(item, str)


def _select(printed: str, types: Collection[str]) -> Json:
    """These types, and those named after them, which manage their parts."""
    prefixes = tuple(f"{each}_" for each in types)
    providers = json.loads(printed, object_hook=_without_prose).get("provider_schemas", {})
    return {
        name: about
        for provider in providers.values()
        for name, about in provider.get("resource_schemas", {}).items()
        if name in types or name.startswith(prefixes)
    }


def _cached(file: Path, providers: str, types: Collection[str]) -> Json | None:
    with suppress(OSError, ValueError):
        kept = json.loads(file.read_bytes())
        if kept["providers"] == providers and set(types) <= set(kept["types"]):
            return dict(kept["schemas"])
    return None


def _keep(file: Path, content: Json) -> None:
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    draft = file.with_suffix(f".{os.getpid()}")
    draft.write_text(json.dumps(content), encoding="utf-8")
    draft.replace(file)


async def load(program: Program, types: Collection[str]) -> dict[str, Schema]:
    """By type. The AWS provider takes seconds to print its own, so they are cached on disk."""
    if not types:
        return {}
    file, providers = program.schema_cache, await off_the_loop(program.provider_versions)
    found = await off_the_loop(_cached, file, providers, types)
    if found is None:
        listed = await program.run("providers", "schema", "-json", *program.early_vars)
        if listed.code:
            raise BackendError(f"{program.name} can't give its providers' schemas.")
        select = partial(_select, listed.stdout, set(types))
        found = await (offload if len(listed.stdout) > LARGE_PLAN else off_the_loop)(select)
        content = {"providers": providers, "types": sorted(types), "schemas": found}
        await off_the_loop(_keep, file, content)
    return {name: Schema(it.get("block", {}), it.get("version", 0)) for name, it in found.items()}
