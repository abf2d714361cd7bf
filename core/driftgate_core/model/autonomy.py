"""What may run with nobody's approval, and the record that it has earned."""

from dataclasses import dataclass, field, replace

from driftgate_core.model.calendar import Window


@dataclass(frozen=True)
class Grant:
    # Names of actions and runbooks.
    routines: frozenset[str] = frozenset()
    targets: frozenset[str] = frozenset()
    after_verified: int = 3
    per_hour: int = 5
    quiet_hours: tuple[Window, ...] = ()
    max_objects: int = 5
    max_targets: int = 2
    max_repeats: int = 3

    def covers(self, target: str, routine: str) -> bool:
        return target in self.targets or routine in self.routines


@dataclass(frozen=True)
class Record:
    """The track record of one action, runbook or kind of fix on one target."""

    target: str
    routine: str
    latest: int = 0
    # How many runs that people approved were verified.
    verified: int = 0
    # A run that wasn't verified, with no verified run by a person since.
    suspended_by: int | None = None
    # `verified`, by the version of the runbook that ran.
    versions: dict[str, int] = field(default_factory=dict)
    # Some verified runs don't count, as they were of another version.
    rewritten: bool = False

    def with_verified(self, version: str) -> "Record":
        versions = {**self.versions, version: self.versions.get(version, 0) + 1}
        return replace(self, verified=self.verified + 1, versions=versions, suspended_by=None)

    def of_version(self, version: str) -> "Record":
        """Return the record for one version.

        A rewrite loses verified runs, but not a suspension.
        """
        verified = self.versions.get(version, 0)
        return replace(self, verified=verified, rewritten=verified < self.verified)
