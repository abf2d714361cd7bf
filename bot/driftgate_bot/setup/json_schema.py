"""The JSON Schema of driftgate.toml, for editors."""

import re
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from driftgate_adapters.backends.registry import KINDS
from driftgate_adapters.settings import Table
from driftgate_bot.config.schema import ConfigFile


class _ForToml(GenerateJsonSchema):
    """A schema generator for TOML. It leaves out null, and defaults that are Python objects."""

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> dict[str, Any]:
        inner, default = self.generate_inner(schema["schema"]), schema.get("default")
        return {**inner, "default": default} if isinstance(default, str | int) else inner

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    shipped = {kind: KINDS[kind] for kind in KINDS.shipped}
    models: list[type[Table]] = [ConfigFile, *shipped.values()]
    _, schema = models_json_schema(
        [(model, "validation") for model in models], schema_generator=_ForToml
    )
    definitions = schema["$defs"]
    top = definitions.pop("ConfigFile")
    del definitions["TargetSettings"]
    kinds: list[Any] = []
    for kind, model in shipped.items():
        # An editor shows this name, and what it describes is the kind's settings.
        name = re.sub(r"Kind$", "Settings", model.__name__)
        definitions[name] = definitions.pop(model.__name__) | {"title": name}
        definitions[name]["properties"]["kind"] = {"const": kind}
        kinds.append({"$ref": f"#/$defs/{name}"})
    # The keys of an installed plugin's kind are its own.
    kinds += [{"properties": {"kind": {"const": kind}}} for kind in KINDS if kind not in shipped]
    top["properties"]["targets"]["additionalProperties"] = {"oneOf": kinds}
    dialect = "https://json-schema.org/draft/2020-12/schema"
    definitions = dict(sorted(definitions.items()))
    return {"$schema": dialect, **top, "title": "driftgate.toml", "$defs": definitions}
