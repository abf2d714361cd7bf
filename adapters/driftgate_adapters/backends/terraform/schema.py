"""What the providers' schemas say about the resource types that a root uses."""

import json
import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terraform.reader import LARGE_PLAN
from driftgate_adapters.files import in_thread
from driftgate_adapters.process.offload import offload
from driftgate_core.errors import BackendError


@dataclass(frozen=True)
class Schema:
    """The schema of one resource type, or of a block inside one."""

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

    def _marked(self, *marks: str) -> set[str]:
        """Return the blocks, and the attributes that have any of these marks."""
        attributes = self.attributes.items()
        return {*self.blocks, *(name for name, each in attributes if any(map(each.get, marks)))}

    @cached_property
    def _settable(self) -> set[str]:
        return self._marked("optional", "required") - {"id"}

    @cached_property
    def _optional_computed(self) -> set[str]:
        return self._marked("computed") & self._settable

    def is_block(self, name: str) -> bool:
        return name in self.block.get("block_types", {})

    def is_required(self, name: str) -> bool:
        if self.is_block(name):
            return bool(self.block["block_types"][name].get("min_items"))
        return bool(self._attribute(name).get("required"))

    def can_be_set(self, name: str) -> bool:
        """Whether code can set this. Only the provider fills in an ARN or a count, for example."""
        return name in self._settable

    def is_optional_computed(self, name: str) -> bool:
        """Whether this is optional and computed: if code omits it, a plan takes any live value.

        The schema says so of an attribute, but not of a block, so every block counts.
        """
        return name in self._optional_computed

    def is_collection(self, name: str) -> bool:
        if self.is_block(name):
            schema = self.block["block_types"][name]
            return schema["nesting_mode"] in ("set", "list") and schema.get("max_items") != 1
        kind = self._attribute(name).get("type")
        return isinstance(kind, list) and kind[0] in ("set", "list")

    def shape(self, name: str) -> object:
        """Return a value that is equal for two attributes of the same type."""
        return self.inside(name) if self.is_block(name) else self._attribute(name).get("type")

    def inside(self, name: str) -> "Schema":
        return Schema(self.block["block_types"][name]["block"])


def _without_descriptions(node: Json) -> Json:
    return {key: item for key, item in node.items() if not _is_description(key, item)}


def _is_description(key: str, item: object) -> bool:
    """Whether this is documentation. An attribute called `description` has an object as value."""
    return key in ("description", "description_kind") and isinstance(item, str)


def _select(output: str, types: Collection[str]) -> Json:
    """Return the schemas of these types, and of the child types that are named after them."""
    prefixes = tuple(f"{each}_" for each in types)
    providers = json.loads(output, object_hook=_without_descriptions).get("provider_schemas", {})
    return {
        name: schema
        for provider in providers.values()
        for name, schema in provider.get("resource_schemas", {}).items()
        if name in types or name.startswith(prefixes)
    }


def _cached(file: Path, providers: str, types: Collection[str]) -> Json | None:
    with suppress(OSError, ValueError):
        cached = json.loads(file.read_bytes())
        if cached["providers"] == providers and set(types) <= set(cached["types"]):
            return dict(cached["schemas"])
    return None


def _write_cache(file: Path, content: Json) -> None:
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    draft = file.with_suffix(f".{os.getpid()}")
    draft.write_text(json.dumps(content), encoding="utf-8")
    draft.replace(file)


async def load(program: Program, types: Collection[str]) -> dict[str, Schema]:
    """Return the schemas, by type.

    They are cached on disk, as the AWS provider takes seconds to print its own.
    """
    if not types:
        return {}
    file, providers = program.schema_cache, await in_thread(program.provider_versions)
    found = await in_thread(_cached, file, providers, types)
    if found is None:
        listed = await program.run("providers", "schema", "-json", *program.early_vars)
        if listed.code:
            raise BackendError(f"{program.name} couldn't list its providers' schemas.")
        select = partial(_select, listed.stdout, set(types))
        found = await (offload if len(listed.stdout) > LARGE_PLAN else in_thread)(select)
        content = {"providers": providers, "types": sorted(types), "schemas": found}
        await in_thread(_write_cache, file, content)
    return {
        name: Schema(schema.get("block", {}), schema.get("version", 0))
        for name, schema in found.items()
    }
