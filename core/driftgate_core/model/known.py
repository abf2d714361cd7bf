"""The configuration as the database records it, for detecting what an edit has changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from driftgate_core.model.estate import Version
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.target import Target

# In an identity, what follows this only tells apart targets that point at the same thing.
VARIANT = "+"


def same_infrastructure(identity: str, other: str) -> bool:
    return identity.partition(VARIANT)[0] == other.partition(VARIANT)[0]


@dataclass(frozen=True)
class KnownTarget:
    """A name that things are stored under, and the real thing that it stood for."""

    name: str
    # These three are empty where nothing was recorded about the name.
    kind: str = ""
    environment: str = ""
    identity: str = ""
    # The configuration no longer has this name.
    removed: bool = False
    # The targets that may be the same real thing. They inherit its lock and its suspensions.
    successors: tuple[str, ...] = ()
    # What it is called now, where that is certain. What was stored has followed it there.
    renamed_to: str = ""

    @classmethod
    def of(cls, target: Target) -> "KnownTarget":
        return cls(target.name, target.kind, target.environment, target.identity)


@dataclass(frozen=True)
class KnownEnvironment:
    channels: tuple[str, ...] = ()
    removed: bool = False
    renamed_to: str = ""


@dataclass(frozen=True)
class KnownConfiguration:
    """The configuration that the stored state was last updated to match."""

    # Empty until all of it has been followed.
    fingerprint: str = ""
    version: Version = field(default_factory=Version)
    environments: Mapping[str, KnownEnvironment] = field(default_factory=dict)


@dataclass(frozen=True)
class TargetEdit:
    """What became of one known target."""

    old: KnownTarget
    new: KnownTarget
    # It is in another environment, and not merely in one that has a new name.
    moved: bool = False

    @property
    def names(self) -> set[str]:
        return {self.old.name, self.new.name}

    @property
    def successor_names(self) -> tuple[str, ...]:
        """The configured targets that it is now, or may be."""
        if not self.new.removed:
            return (self.new.name,)
        return () if self.old.removed else self.new.successors

    @property
    def renamed(self) -> bool:
        return self.old.name != self.new.name

    @property
    def repointed(self) -> bool:
        return (self.old.kind, self.old.identity) != (self.new.kind, self.new.identity)

    @property
    def points_at_other_infrastructure(self) -> bool:
        return self.repointed and not same_infrastructure(self.old.identity, self.new.identity)

    @property
    def changes_digests(self) -> bool:
        return self.renamed or self.old.environment != self.new.environment


@dataclass(frozen=True)
class Edits:
    """How a configuration differs from what the database knows."""

    # Each renamed environment's new name, by its old one.
    environments: Mapping[str, str]
    targets: tuple[TargetEdit, ...]
    added: tuple[KnownTarget, ...]


@dataclass(frozen=True)
class Leftovers:
    """What is still stored under a name that the configuration doesn't have."""

    target: KnownTarget
    findings: int = 0
    suppressions: int = 0
    interrupted: Proposal | None = None

    def __bool__(self) -> bool:
        return bool(self.findings or self.suppressions or self.interrupted)
