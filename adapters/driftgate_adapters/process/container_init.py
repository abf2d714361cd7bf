"""Acts as a container's process 1, whose exit makes the kernel kill all the others."""

import os
import signal
import sys

_FORWARDED = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT}
_SENT_BY_A_PROCESS = 0
# Every tool's supervisor inherits these. The first process exits when nobody has them open.
supervisor_fds: list[int] = []


def run_as_init() -> None:
    """Fork, and return in the child. The parent stays until every tool has saved its state."""
    awaited = {*_FORWARDED, signal.SIGCHLD}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    read_end, write_end = os.pipe()
    if not (child := os.fork()):
        os.close(read_end)
        supervisor_fds.append(write_end)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return
    os.close(write_end)
    while (code := _reap(child)) is None:
        received = signal.sigwaitinfo(awaited)
        # A terminal's Ctrl-C has reached the child already, and a second one means "hurry".
        if received.si_signo in _FORWARDED and received.si_code <= _SENT_BY_A_PROCESS:
            os.kill(child, received.si_signo)
    if code < 0:
        print(f"driftgate was killed by signal {-code}. Waiting for its tools.", file=sys.stderr)
    os.read(read_end, 1)
    os._exit(code if code >= 0 else 128 - code)


def _reap(child: int) -> int | None:
    """Collect what has exited, such as ssh's orphans. Returns the child's exit code, if it has."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            return os.waitstatus_to_exitcode(status)
        if not pid:
            return None
