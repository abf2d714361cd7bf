"""One line of `driftgate doctor`."""

from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


@dataclass(frozen=True)
class Check:
    name: str
    result: Verdict
    # What was found and, unless all is well, how to fix it.
    detail: str
