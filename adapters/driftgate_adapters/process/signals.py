"""Telling a program that a signal killed from one that chose to exit."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from driftgate_core.errors import BackendError

# A shell exits with 128 plus the signal that killed its command. Only these count, because
# programs use other such codes for their own ends: git's 129 is a usage error.
_FROM_A_SHELL = {
    128 + number: number
    for number in (signal.SIGABRT, signal.SIGBUS, signal.SIGKILL, signal.SIGSEGV, signal.SIGTERM)
}
_MEMORY = "It may have run out of memory: check the memory limit, and the kernel's log."
_OTHER = "It crashed, or something other than driftgate stopped it."


class Killed(BackendError):
    """A signal ended a program, so what it printed is no result, and no reason to try less."""

    def __init__(self, text: str, output: Sequence[str] = ()) -> None:
        super().__init__(text)
        # Its standard output and standard error, not redacted.
        self.output = output


def _name(number: int) -> str:
    return next((each.name for each in signal.Signals if each == number), f"signal {number}")


def how_killed(program: str, code: int) -> str:
    """Say which signal killed a program, if one did. `code` is as `subprocess` gives it."""
    if code < 0:
        number, how = -code, "was killed by"
    elif code in _FROM_A_SHELL:
        number, how = _FROM_A_SHELL[code], f"exited with {code}, so what it ran was killed by"
    else:
        return ""
    hint = _MEMORY if number == signal.SIGKILL else _OTHER
    return f"{program} {how} {_name(number)}. {hint}"


def raise_if_killed(program: str, code: int, output: Sequence[str] = ()) -> None:
    if how := how_killed(program, code):
        raise Killed(how, output)


@contextmanager
def suppress_refusal() -> Iterator[None]:
    """Go on after a tool's error, but not after it was killed."""
    try:
        yield
    except Killed:
        raise
    except BackendError:
        pass
