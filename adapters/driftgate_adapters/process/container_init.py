"""Being a container's first process, whose exit makes the kernel kill all the others."""

import os
import signal
import sys

_PASSED_ON = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT}
_SENT_BY_A_PROCESS = 0
# Every tool's supervisor inherits these. The first process exits when nobody has them open.
held_by_supervisors: list[int] = []


def stay_behind() -> None:
    """Returns in a child. This process outlives it, until every tool has saved its state."""
    awaited = {*_PASSED_ON, signal.SIGCHLD}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    ended, held = os.pipe()
    if not (child := os.fork()):
        os.close(ended)
        held_by_supervisors.append(held)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return
    os.close(held)
    while (code := _reap(child)) is None:
        got = signal.sigwaitinfo(awaited)
        # A terminal's Ctrl-C has reached the child already, and a second one means "hurry".
        if got.si_signo in _PASSED_ON and got.si_code <= _SENT_BY_A_PROCESS:
            os.kill(child, got.si_signo)
    if code < 0:
        print(f"driftgate was killed by signal {-code}. Waiting for its tools.", file=sys.stderr)
    os.read(ended, 1)
    os._exit(code if code >= 0 else 128 - code)


def _reap(child: int) -> int | None:
    """Collect what has exited, such as ssh's orphans. Returns the child's exit code, if it has."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            return os.waitstatus_to_exitcode(status)
        if not pid:
            return None
