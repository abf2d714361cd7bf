"""What is remembered of one resource, because a refresh writes hand edits into the state.

It is stored, so its keys can't change. It has hashes, booleans, numbers, and the earlier value of
an open change if that isn't secret.
"""

from dataclasses import dataclass, field
from typing import Any

from driftgate_adapters.backends.terraform.document import Json
from driftgate_core.model.memo import Memo


@dataclass
class Baseline:
    # The hash of its type and ID, which stays the same when its address changes.
    identity: str
    # The hash of what its code sets.
    code: str
    # The hash of each accepted value. An unset one has none.
    values: dict[str, str] = field(default_factory=dict)
    # Those values themselves, where they have no text or an open change has replaced them.
    known: dict[str, Any] = field(default_factory=dict)
    # For each collection: the hash of each accepted entry, and whether code declares it.
    entries: dict[str, dict[str, bool]] = field(default_factory=dict)
    # For each attribute with an open change: the hashes of what was reported.
    reported: dict[str, list[str]] = field(default_factory=dict)
    # The attributes that are a child resource's. The state keeps a copy after the child has gone.
    mirrored: list[str] = field(default_factory=list)

    def stored(self) -> Json:
        return {
            "identity": self.identity,
            "code": self.code,
            "values": self.values,
            "known": self.known,
            "entries": self.entries,
            "reported": self.reported,
            "mirrored": self.mirrored,
        }

    @classmethod
    def of(cls, memo: Memo) -> "Baseline":
        """Load a baseline. A dismissal accepts what was reported then, and nothing later."""
        data = memo.data
        found = cls(
            data["identity"],
            data["code"],
            dict(data["values"]),
            dict(data["known"]),
            dict(data["entries"]),
            dict(data["reported"]),
            list(data["mirrored"]),
        )
        for attribute in list(found.reported) if memo.dismissed else ():
            hashes = found.reported.pop(attribute)
            if attribute in found.entries:
                found.entries[attribute] = found.entries[attribute] | dict.fromkeys(hashes, False)
            else:
                found.values[attribute] = hashes[0]
                found.known.pop(attribute, None)
        return found
