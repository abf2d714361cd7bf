"""Each managed resource of a plan: as the state has it, as it is, and as the code wants it."""

from dataclasses import dataclass, field
from typing import Any

from driftgate_adapters.backends.terraform import document, secrets
from driftgate_adapters.backends.terraform.changes import Describer
from driftgate_adapters.backends.terraform.document import Json


@dataclass(frozen=True)
class Resource:
    """One managed resource of a plan. Its values are not redacted."""

    # The address as displayed.
    address: str
    # The plan's own entry.
    entry: Json = field(repr=False)
    # Each is empty where the resource isn't there.
    recorded: Json = field(repr=False)
    live: Json = field(repr=False)
    wanted: Json = field(repr=False)
    # The arguments and blocks that its code has. The plan's JSON leaves out `dynamic` blocks.
    expressions: Json = field(repr=False)
    # The provider's name in the root, with its alias.
    provider: str = ""
    schema_version: int = 0

    @property
    def type(self) -> str:
        return str(self.entry.get("type", ""))

    @property
    def is_destroyed(self) -> bool:
        return bool({"delete", "forget"} & set(self.entry["change"]["actions"]))

    def is_planned(self, attribute: str) -> bool:
        """Whether the plan itself shows a change to this attribute."""
        if self.is_destroyed:
            return attribute in self.expressions
        unknown = self.entry["change"].get("after_unknown")
        if isinstance(unknown, dict) and unknown.get(attribute) is True:
            return attribute in self.expressions
        return self.live.get(attribute) != self.wanted.get(attribute)

    def masked(self, values: Json) -> Any:
        """Return these attribute values, hiding whatever the tool marks as sensitive."""
        change = self.entry["change"]
        marks = change.get("before_sensitive"), change.get("after_sensitive")
        return secrets.masked(values, None, *marks)


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def of_plan(plan: Json, describe: Describer) -> list[Resource]:
    drift = {
        entry["address"]: entry
        for entry in plan.get("resource_drift") or ()
        if not entry.get("deposed")
    }
    versions = {
        resource["address"]: resource.get("schema_version")
        for resource in document.prior_resources(plan)
    }
    declared, found = document.declarations(plan), []
    for entry in plan.get("resource_changes") or ():
        if entry.get("mode") == "data" or entry.get("deposed"):
            continue
        address, change = entry["address"], entry["change"]
        _, block = declared.get(document.without_keys(address), ("", {}))
        found.append(
            Resource(
                address=describe.address_of(entry),
                entry=entry,
                recorded=_object(drift.get(address, entry)["change"].get("before")),
                live=_object(change.get("before")),
                wanted=_object(change.get("after")),
                expressions=block.get("expressions") or {},
                provider=str(block.get("provider_config_key", "")),
                schema_version=versions.get(address) or 0,
            )
        )
    return found
