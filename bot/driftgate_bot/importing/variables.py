"""Works out each service's variables, through groups and references to other services."""

import re
from dataclasses import dataclass

from driftgate_bot.importing.fields import Fields
from driftgate_bot.importing.model import (
    Category,
    Gap,
    Link,
    Plain,
    Property,
    ResourceKind,
    Secret,
    ServiceType,
    Value,
)
from driftgate_bot.importing.resources import KEY_VALUE_TYPES, Resource, Resources, service_type
from driftgate_bot.importing.secrecy import Secrecy

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_ADDRESS = (Property.HOST, Property.PORT, Property.HOST_PORT)
_PROPERTIES = {
    ResourceKind.DATABASE: tuple(Property),
    ResourceKind.KEY_VALUE: (Property.CONNECTION_STRING, *_ADDRESS),
    ResourceKind.SERVICE: _ADDRESS,
}
_ON_RENDER = re.compile(r"\.(on)?render\.com\b|/opt/render\b|/etc/secrets\b|\b(dpg|red)-\w{20}\b")


@dataclass(frozen=True)
class _Copy:
    """Another service's variable, which may be a copy too."""

    source: Resource
    key: str


class Variables:
    def __init__(self, resources: Resources, secrecy: Secrecy, gaps: list[Gap]) -> None:
        self._resources, self._secrecy, self._gaps = resources, secrecy, gaps
        self._used: set[Resource] = set()
        self._defined: dict[Resource, dict[str, Value | _Copy]] = {}
        groups = resources.of(None)
        for owner in (*groups, *resources.of(ResourceKind.SERVICE)):
            self._defined[owner] = self._read(owner, is_group=owner in groups)
        for group in groups:
            if group not in self._used:
                detail = "No imported service uses this environment group, so it was left out."
                self._gap(Category.UNSUPPORTED, group.name, detail)

    def of(self, service: Resource) -> dict[str, Value]:
        return {key: self._resolved(service, key) for key in self._defined[service]}

    def _gap(self, category: Category, subject: str, detail: str) -> None:
        self._gaps.append(Gap(category, subject, detail))

    def _read(self, owner: Resource, is_group: bool) -> dict[str, Value | _Copy]:
        own: dict[str, Value | _Copy] = {}
        shared: dict[str, Value | _Copy] = {}
        for entry in owner.fields.children("envVars"):
            if not is_group and (group := entry.text("fromGroup")):
                self._include(owner, group, shared)
                continue
            key = entry.required("key")
            # `NAME=value` in place of a name would put the value in the report.
            entry.subject = owner.fields.path(key.partition("=")[0])
            if not _NAME.fullmatch(key):
                detail = "It was left out: a name can have only letters, digits and underscores."
                self._gap(Category.UNSUPPORTED, entry.subject, detail)
                entry.skip_rest()
                continue
            if key in own:
                self._gap(Category.ASSUMPTION, entry.subject, "It is set twice. The last is used.")
            own[key] = self._value(owner, key, entry)
        return shared | own

    def _include(self, owner: Resource, name: str, shared: dict[str, Value | _Copy]) -> None:
        if not (group := self._resources.find(None, name, owner)):
            detail = f"The environment group {name} isn't in the blueprint. Add its variables."
            self._gap(Category.ACTION, owner.fields.path(f"fromGroup.{name}"), detail)
            return
        self._used.add(group)
        for key, value in self._defined[group].items():
            if shared.get(key, value) != value:
                detail = f"Several of its groups set this. The value from {name} is used."
                self._gap(Category.ASSUMPTION, owner.fields.path(key), detail)
            shared[key] = value

    def _value(self, owner: Resource, key: str, entry: Fields) -> Value | _Copy:
        """Return a variable's value. A second source in the entry stays unread, and is reported."""
        secret = Secret(owner.name, key)
        is_synced = entry.flag("sync") is not False
        if entry.flag("generateValue"):
            return Secret(owner.name, key, generated=True)
        if source := entry.child("fromDatabase"):
            return self._link(owner, ResourceKind.DATABASE, source, entry.subject) or secret
        if source := entry.child("fromService"):
            is_store = (source.text("type") or "").lower() in KEY_VALUE_TYPES
            kind = ResourceKind.KEY_VALUE if is_store else ResourceKind.SERVICE
            return self._link(owner, kind, source, entry.subject) or secret
        value = entry.verbatim("value")
        if value is None:
            if is_synced:
                detail = "It has no value, so it is taken for a secret that you supply."
                self._gap(Category.ASSUMPTION, entry.subject, detail)
            return secret
        if _ON_RENDER.search(value):
            detail = "Its value names an address or a path on Render. Change it for the host."
            self._gap(Category.ACTION, entry.subject, detail)
        if is_synced and not self._secrecy.hides(key, value):
            return Plain(value)
        if not self._secrecy.live:
            detail = (
                "Its value looks like a secret, so it wasn't copied. If it is one, replace it: "
                "anyone who can read the blueprint has it."
            )
            self._gap(Category.ASSUMPTION, entry.subject, detail)
        return secret

    def _link(
        self, owner: Resource, kind: ResourceKind, source: Fields, subject: str
    ) -> Link | _Copy | None:
        name = source.required("name")
        target = self._resources.find(kind, name, owner)
        if target and kind is ResourceKind.SERVICE and (key := source.text("envVarKey")):
            return _Copy(target, key)
        if not target:
            source.skip_rest()
            detail = f"It comes from the {kind} {name}, which wasn't imported. Supply its value."
            self._gap(Category.ACTION, subject, detail)
            return None
        wanted = source.required("property")
        has_address = kind is not ResourceKind.SERVICE or self._listens(target)
        for known in _PROPERTIES[kind]:
            if has_address and known.lower() == wanted.lower():
                return Link(kind, target.name, known)
        self._gap(Category.ACTION, subject, f"{name} has no {wanted} here. Supply the value.")
        return None

    @staticmethod
    def _listens(service: Resource) -> bool:
        return service_type(service.fields) not in (ServiceType.WORKER, ServiceType.CRON)

    def _resolved(self, service: Resource, key: str) -> Value:
        value, seen = self._defined[service][key], set()
        while isinstance(value, _Copy):
            if value in seen or value.key not in self._defined[value.source]:
                return self._undefined(service, key, value)
            seen.add(value)
            value = self._defined[value.source][value.key]
        return value

    def _undefined(self, service: Resource, key: str, copy: _Copy) -> Value:
        if copy.key == "PORT" and self._listens(copy.source):
            return Link(ResourceKind.SERVICE, copy.source.name, Property.PORT)
        detail = (
            f"It copies {copy.key} from {copy.source.name}, which has no value for it outside "
            "Render. Supply the value."
        )
        self._gap(Category.ACTION, service.fields.path(key), detail)
        return Secret(service.name, key)
