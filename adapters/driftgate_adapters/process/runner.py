"""The one way a tool is run: argv only, with a timeout, bounded output and no orphans."""

import asyncio
import errno
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from driftgate_adapters.process.container_init import supervisor_fds
from driftgate_adapters.process.signals import raise_if_killed
from driftgate_core.errors import BackendError
from driftgate_core.text import duration

_SCRATCH_PREFIX = "driftgate-"
_SUPERVISOR = (sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py")))
OWN_PREFIXES = ("SLACK_", "DISCORD_", "DRIFTGATE_")
LARGEST_OUTPUT = 256 * 2**20
# For a command that the configuration gives: a runbook's step, or a service's build.
LARGEST_COMMAND_OUTPUT = 64 * 2**20
_KEPT_ERRORS = 2**20
_TOO_LONG = "its arguments or variables are too long for this system. Pass large values in files."
# The whole path of a socket can have only about 100 bytes.
_DEEPEST_SOCKET_FOLDER = 70
# How long an interrupted tool has to save its state before it is killed.
GRACE = timedelta(minutes=2)


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: str
    stderr: str


def inherited_environment() -> dict[str, str]:
    """This process's environment, without the bot's own tokens and settings."""
    return {key: value for key, value in os.environ.items() if not key.startswith(OWN_PREFIXES)}


async def _supervisor(
    *args: str,
    cwd: Path | None = None,
    env: Mapping[str, str],
    output: int,
    files: Sequence[int] = (),
) -> asyncio.subprocess.Process:
    # Its own session keeps a terminal's Ctrl-C from reaching the tool as a second interrupt.
    return await asyncio.create_subprocess_exec(
        *_SUPERVISOR,
        *args,
        cwd=cwd,
        env=env,
        stdin=asyncio.subprocess.PIPE,
        stdout=output,
        stderr=output,
        start_new_session=True,
        pass_fds=(*supervisor_fds, *files),
    )


def _signal_stop(supervisor: asyncio.subprocess.Process) -> None:
    if supervisor.stdin:
        supervisor.stdin.close()


def is_scratch(folder: str, name: str) -> bool:
    """Whether this entry of a folder is one that `scratch` made, in any process."""
    return name.startswith(_SCRATCH_PREFIX) and Path(folder).samefile(tempfile.gettempdir())


@asynccontextmanager
async def scratch(*, for_socket: bool = False) -> AsyncIterator[Path]:
    """A private folder that is removed afterwards, even if this process is killed."""
    too_deep = for_socket and len(os.fsencode(tempfile.gettempdir())) > _DEEPEST_SOCKET_FOLDER
    folder = tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir="/tmp" if too_deep else None)
    async with removed_afterwards(Path(folder)):
        yield Path(folder)


@asynccontextmanager
async def removed_afterwards(folder: Path) -> AsyncIterator[None]:
    supervisor = await _supervisor(
        "remove", str(folder), env=inherited_environment(), output=asyncio.subprocess.DEVNULL
    )
    try:
        yield
    finally:
        _signal_stop(supervisor)
        await supervisor.wait()


@asynccontextmanager
async def _input_files(text: str | None) -> AsyncIterator[list[int]]:
    """The descriptor of a file with this text, if any. It has no name, so it is never left."""
    if text is None:
        yield []
        return
    with tempfile.TemporaryFile() as file:
        await asyncio.to_thread(file.write, text.encode(errors="replace"))
        file.seek(0)
        yield [file.fileno()]


@contextmanager
def _pipe() -> Iterator[tuple[int, int]]:
    source, sink = os.pipe()
    os.set_blocking(source, False)
    try:
        yield source, sink
    finally:
        os.close(source)
        os.close(sink)


async def run(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: timedelta,
    on_line: Callable[[str], None] | None = None,
    grace: timedelta = GRACE,
    largest: int = LARGEST_OUTPUT,
    encoding: str = "utf-8",
    stdin: str | None = None,
    if_late: str = "If it needs longer, raise the target's timeout.",
) -> Finished:
    """Run a tool to its end. With `on_line`, standard output goes there instead of the result.

    On a timeout, too much output or cancellation, the tool is interrupted, and waited for.
    One that a signal ends raises `Killed`.
    """
    name = Path(argv[0]).name
    if not cwd.is_dir():
        raise BackendError(f"The folder {cwd} doesn't exist. Check the target's path.")
    with _pipe() as (status, status_end):
        async with _input_files(stdin) as files:
            given = (str(status_end), str(files[0]) if files else "-")
            try:
                supervisor = await _supervisor(
                    *("run", str(grace.total_seconds()), *given, *argv),
                    cwd=cwd,
                    env=env,
                    output=asyncio.subprocess.PIPE,
                    files=(status_end, *files),
                )
            except OSError as error:
                why = _TOO_LONG if error.errno == errno.E2BIG else f"{error.strerror}."
                raise BackendError(f"Can't start {name}: {why}") from None
        try:
            out, err = await _output(supervisor, name, timeout, largest, on_line, encoding)
        except TimeoutError:
            raise BackendError(
                f"{name} was interrupted after {duration(timeout)}. {if_late}"
            ) from None
        if failed := await supervisor.wait():
            raise_if_killed(f"The process that supervises {name}", failed)
            raise BackendError(f"The process that supervises {name} exited with {failed}.")
        code = int(os.read(status, 16))
    raise_if_killed(name, code, (out, err))
    return Finished(code, out, err)


async def _output(
    supervisor: asyncio.subprocess.Process,
    name: str,
    timeout: timedelta,
    largest: int,
    on_line: Callable[[str], None] | None,
    encoding: str,
) -> tuple[str, str]:
    """Wait for a tool to end, and return its standard output and standard error."""
    out, err, size = bytearray(), bytearray(), 0

    async def collect(stream: asyncio.StreamReader | None, into: bytearray, most: int) -> None:
        nonlocal size
        while stream and (chunk := await stream.read(1 << 16)):
            size += len(chunk)
            if size > largest:
                _signal_stop(supervisor)
            elif len(into) < most:
                into += chunk
                if on_line and into is out and b"\n" in chunk:
                    *lines, into[:] = into.split(b"\n")
                    for line in lines:
                        on_line(line.decode(encoding, "replace"))

    ended = asyncio.gather(
        collect(supervisor.stdout, out, largest),
        collect(supervisor.stderr, err, _KEPT_ERRORS),
        supervisor.wait(),
    )
    try:
        async with asyncio.timeout(timeout.total_seconds()):
            await asyncio.shield(ended)
    finally:
        _signal_stop(supervisor)
        await ended
    if size > largest:
        raise BackendError(f"{name} was interrupted: it printed more than {largest >> 20} MB.")
    return out.decode(encoding, "replace"), err.decode(encoding, "replace")
