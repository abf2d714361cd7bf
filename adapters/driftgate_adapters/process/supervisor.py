"""Supervises a tool for driftgate, and cleans up even if driftgate is killed.

    supervisor.py run GRACE STATUS INPUT PROGRAM [ARG...]
    supervisor.py remove FOLDER

STATUS is the number of a pipe for the tool's exit code, which is negative for a signal. INPUT is
the number of an open file for the tool to read, or a dash for none.

Standard input is a control pipe: it closes when driftgate wants a stop, or dies. This runs in a
bare interpreter, so it imports only the standard library.
"""

import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

CONTROL_PIPE = 0
CANNOT_START = 127


def _copy(source: int, sink: int) -> bool:
    """Relay the tool's output. If it wrote straight to a dead driftgate, it would die mid-apply."""
    data = os.read(source, 1 << 16)
    left = memoryview(data)
    with suppress(OSError):
        while left:
            left = left[os.write(sink, left) :]
    return bool(data)


def _signal_group(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def run(grace: float, stdin: int, argv: list[str]) -> int:
    (out, tool_out), (err, tool_err), (woken, waker) = os.pipe(), os.pipe(), os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    try:
        tool = subprocess.Popen(
            argv, stdin=stdin, stdout=tool_out, stderr=tool_err, process_group=0
        )
    except OSError as error:
        print(f"Can't start {argv[0]}: {error.strerror}.", file=sys.stderr)
        return CANNOT_START
    sinks = {out: 1, err: 2}
    deadline: float | None = None
    while tool.poll() is None:
        watched = [*sinks, woken, *([CONTROL_PIPE] if deadline is None else [])]
        for ready in select.select(watched, [], [], None if deadline is None else 0.1)[0]:
            if ready in sinks:
                _copy(ready, sinks[ready])
            elif not os.read(ready, 64):
                # Exactly one interrupt: a second makes Terraform quit without saving its state.
                _signal_group(tool.pid, signal.SIGINT)
                deadline = time.monotonic() + grace
        if deadline is not None and time.monotonic() > deadline:
            _signal_group(tool.pid, signal.SIGKILL)
    if deadline is not None:
        _signal_group(tool.pid, signal.SIGKILL)
    # A daemon that the tool started may keep the pipes open, so take only what they can hold.
    for source, sink in sinks.items():
        for _ in range(16):
            if select.select([source], [], [], 0)[0]:
                _copy(source, sink)
    return tool.returncode


def remove(folder: str) -> int:
    import shutil

    while os.read(CONTROL_PIPE, 64):
        pass
    shutil.rmtree(folder, ignore_errors=True)
    return 0


if __name__ == "__main__":
    for ignored in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(ignored, lambda *_: None)
    if sys.argv[1] == "remove":
        sys.exit(remove(sys.argv[2]))
    given = subprocess.DEVNULL if sys.argv[4] == "-" else int(sys.argv[4])
    code = run(float(sys.argv[2]), given, sys.argv[5:])
    with suppress(BrokenPipeError):
        os.write(int(sys.argv[3]), b"%d" % code)
