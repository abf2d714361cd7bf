"""The result of trying to run an approved proposal."""

from enum import Enum, auto


class Attempt(Enum):
    # It ran here, to whatever end.
    RAN = auto()
    # It may not run, or it is left to another worker.
    NOT_STARTED = auto()
    # It is still approved, but this process can't start it. The proposal's note says why.
    DELAYED = auto()
    # Another worker has the target, and the caller chose not to wait.
    TARGET_BUSY = auto()
