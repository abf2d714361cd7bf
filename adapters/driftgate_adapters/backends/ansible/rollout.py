"""Holding a run after each batch of a `serial` play, until that batch's hosts are verified."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from driftgate_adapters.backends.ansible.report import Batch
from driftgate_core.errors import BackendError
from driftgate_core.model.address import SEPARATOR
from driftgate_core.text import clip, one_line, some

_MAX_NAMED = 10


@dataclass(frozen=True)
class Stop:
    # What is wrong, redacted, by host.
    problems: Mapping[str, str]
    # Whether the other hosts of the batch were checked again, and passed.
    others_passed: bool = False
    advice: str = ""


# Takes a batch that has just run, and the hosts that its play has finished before it.
Verifier = Callable[[Batch, Sequence[str]], Awaitable[Stop | None]]


class Rollout:
    """Answers the plugin, which waits on a pipe after each batch."""

    def __init__(self, pipe: Path, verify: Verifier) -> None:
        self._pipe, self._verify = pipe, verify
        self._ended = asyncio.Queue[Batch]()
        self._passed: list[Batch] = []
        self._stopped: tuple[Batch, Stop] | None = None

    @property
    def stopped(self) -> bool:
        return self._stopped is not None

    @property
    def advice(self) -> str:
        return self._stopped[1].advice if self._stopped else ""

    def batch_ended(self, batch: Batch) -> None:
        self._ended.put_nowait(batch)

    @asynccontextmanager
    async def answering(self) -> AsyncIterator[dict[str, object]]:
        """Answer for as long as the run lasts. Yield the options that tell the plugin where."""
        self._pipe.unlink(missing_ok=True)
        os.mkfifo(self._pipe, 0o600)
        # Opened for reading too, so that it doesn't wait for the plugin.
        with self._pipe.open("r+b", 0) as pipe:
            answers = asyncio.create_task(self._answer(pipe.write))
            try:
                yield {"answers": str(self._pipe)}
            finally:
                answers.cancel()
                await asyncio.wait([answers])
        if not answers.cancelled():
            answers.result()

    async def _answer(self, write: Callable[[bytes], object]) -> None:
        try:
            while await self._passes(await self._ended.get()):
                write(b"go\n")
        finally:
            write(b"stop\n")

    async def _passes(self, batch: Batch) -> bool:
        try:
            stop = await self._verify(batch, self._done_in(batch.play))
        except BackendError as error:
            stop = Stop(dict.fromkeys(batch.hosts, f"the check after its batch failed. {error}"))
        except Exception:
            # The run has to know that it didn't complete, to remember what it left undone.
            self._stopped = batch, Stop({})
            raise
        if stop:
            self._stopped = batch, stop
        else:
            self._passed.append(batch)
        return stop is None

    def _done_in(self, play: str) -> list[str]:
        return [host for batch in self._passed if batch.play == play for host in batch.hosts]

    def summary(self, failed: Mapping[str, str], later_hosts: Sequence[str]) -> list[str]:
        """Say where it stopped and why. The hosts come first, since a card cuts a long error.

        `failed` has the errors as the ended run reports them. `later_hosts` are those of the plays
        that it never got to.
        """
        assert self._stopped, "only a rollout that stopped has a summary"
        batch, stop = self._stopped
        others = [host for host in batch.hosts if host not in stop.problems]
        unfinished = {*batch.hosts, *batch.waiting, *stop.problems}
        done = [host for each in self._passed for host in each.hosts if host not in unfinished]
        groups = {
            "Done": [*dict.fromkeys(done), *(others if stop.others_passed else ())],
            "Stopped at": sorted(stop.problems),
            "Ran in the same batch, and not checked again": [] if stop.others_passed else others,
            "Not reached": [
                host
                for host in dict.fromkeys([*batch.waiting, *later_hosts])
                if host not in stop.problems
            ],
        }
        return [
            *(
                one_line(f"{title}: {some(hosts, _MAX_NAMED)}.")
                for title, hosts in groups.items()
                if hosts
            ),
            *(
                one_line(host + SEPARATOR) + clip(why, 1000)
                for host, why in sorted({**stop.problems, **failed}.items())
            ),
        ]
