"""Parsing the rules in a target's `ignore`."""

from typing import Annotated

from pydantic import PlainValidator

from driftgate_adapters.settings import Table, Text
from driftgate_core.model.suppression import Rule


class _Spelled(Table):
    address: Text
    attribute: Text | None = None


def _rule(written: object) -> Rule:
    if isinstance(written, dict):
        table = _Spelled.model_validate(written)
        return Rule(table.address, table.attribute or "")
    if not (isinstance(written, str) and written.strip()):
        raise ValueError(
            'write an address, and after it an attribute: "deployment/web spec.replicas"'
        )
    # An address with a colon, such as Ansible's “host: task”, has spaces of its own.
    address, *attribute = [written.strip()] if ": " in written else written.split(maxsplit=1)
    return Rule(address, "".join(attribute).strip())


IgnoreRule = Annotated[Rule, PlainValidator(_rule, json_schema_input_type=Text | _Spelled)]
