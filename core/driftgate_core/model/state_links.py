"""Which state a target owns, and which other states it reads outputs from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StateRead:
    # A name for the state. It matches one of the names that its owner gives.
    state: str
    # The outputs that are used. None where that can't be told, which stands for all of them.
    outputs: tuple[str, ...] | None = None


@dataclass(frozen=True)
class StateLinks:
    """Names are only compared. They are stored, so they hold no secret."""

    # One state may have several names, such as its place in a bucket and its unit's folder.
    owns: tuple[str, ...] = ()
    reads: tuple[StateRead, ...] = ()

    def __add__(self, other: "StateLinks") -> "StateLinks":
        return StateLinks(self.owns + other.owns, self.reads + other.reads)
