"""A target's record of the objects that it has seen both declared and live."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from driftgate_adapters.backends.kubernetes import fields
from driftgate_adapters.backends.kubernetes.objects import Json, Ref
from driftgate_adapters.stored_keys import pin_keys
from driftgate_core.model.memo import Memo
from driftgate_core.ports.backend import Memory

# The memo's address. No object has one like it.
_INVENTORY = "(declared objects)"


@dataclass(frozen=True)
class Entry:
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str
    # The clients that had applied it server-side while it was declared.
    appliers: tuple[str, ...] = ()
    # When a scan first missed it in the manifests, in seconds since the epoch.
    left_at: float | None = None

    @classmethod
    def of(cls, ref: Ref, live: Json) -> "Entry":
        uid = live["metadata"]["uid"]
        return cls(ref.api_version, ref.kind, ref.namespace, ref.name, uid, appliers_of(live))

    @property
    def ref(self) -> Ref:
        return Ref(self.api_version, self.kind, self.namespace, self.name)


@dataclass(frozen=True)
class Place:
    """Where a target reads and looks. All but the namespace are hashes."""

    settings: str = ""
    server: str = ""
    # From the UID of kube-system. Empty if that may not be read.
    cluster: str = ""
    namespace: str = ""


@dataclass(frozen=True)
class Inventory:
    place: Place = field(default_factory=Place)
    entries: tuple[Entry, ...] = ()
    # When all the manifests were last read, in seconds since the epoch.
    read_at: float = 0

    @classmethod
    def among(cls, memos: Mapping[str, Memo]) -> "Inventory":
        return _FORM.validate_python(memos[_INVENTORY].data) if _INVENTORY in memos else cls()

    async def save(self, memory: Memory) -> None:
        await memory.remember({_INVENTORY: _FORM.dump_python(self, mode="json")})


pin_keys(Entry, "api_version kind namespace name uid appliers left_at")
pin_keys(Place, "settings server cluster namespace")
# A memo with the key "place" is taken for the location of a finding.
pin_keys(Inventory, "entries read_at", place="source")
_FORM = TypeAdapter(Inventory)


def appliers_of(live: Json) -> tuple[str, ...]:
    applied = (entry for entry in fields.entries(live) if entry["operation"] == "Apply")
    return tuple(sorted({entry["manager"] for entry in applied}))


def may_be_same(one: Ref, other: Ref) -> bool:
    """Whether both may name one object. An empty namespace stands for any.

    Built-in kinds have moved between groups, so only a custom kind's group tells two apart.
    """
    return (
        (one.kind, one.name) == (other.kind, other.name)
        and (one.namespace == other.namespace or not (one.namespace and other.namespace))
        and (one.group == other.group or not (one.is_custom and other.is_custom))
    )
