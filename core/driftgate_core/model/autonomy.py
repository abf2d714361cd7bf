"""What may run with nobody's approval, and the record that it has earned."""

from dataclasses import dataclass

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
    """How one action, runbook or kind of fix has fared on one target."""

    target: str
    routine: str
    latest: int = 0
    # Of the runs that people approved.
    verified: int = 0
    # A run that wasn't verified, with no verified run by a person since.
    suspended_by: int | None = None
