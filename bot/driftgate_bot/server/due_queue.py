"""Starting recurring jobs when they fall due: oldest first, and a few at a time."""

import heapq
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from driftgate_adapters.background import Work
from driftgate_core.ports.clock import Clock

# The pause before a job that failed, or couldn't start, is tried again.
BACK_OFF = timedelta(seconds=5)
_UNKNOWN = datetime.min.replace(tzinfo=UTC)
_MOST_READ_AT_ONCE = 200


class _Times:
    """A time for each name, in a heap. A replaced entry is dropped when it reaches the top."""

    def __init__(self) -> None:
        self._times: dict[str, datetime] = {}
        self._heap: list[tuple[datetime, str]] = []

    def __contains__(self, name: str) -> bool:
        return name in self._times

    def set(self, name: str, time: datetime) -> None:
        self._times[name] = time
        heapq.heappush(self._heap, (time, name))
        if len(self._heap) > 2 * len(self._times):
            self._heap = [(time, name) for name, time in self._times.items()]
            heapq.heapify(self._heap)

    def first(self) -> tuple[datetime, str] | None:
        while self._heap:
            time, name = self._heap[0]
            if self._times.get(name) == time:
                return time, name
            heapq.heappop(self._heap)
        return None

    def due(self, now: datetime) -> str | None:
        first = self.first()
        return first[1] if first and first[0] <= now else None

    def remove(self, name: str) -> None:
        del self._times[name]


@dataclass(frozen=True, eq=False)
class _Job:
    """A job's key, which no job of another queue or an earlier configuration has."""

    title: str

    def __str__(self) -> str:
        return self.title


@dataclass(frozen=True)
class Recurring:
    """One kind of recurring job."""

    # What the log calls a job, with `{}` for its name.
    title: str
    # Reads when to start each of these. One that has no time is left out.
    read_times: Callable[[Collection[str]], Awaitable[Mapping[str, datetime]]]
    # Returns False if it didn't run, as another worker had it.
    run: Callable[[str], Awaitable[bool]]
    most_at_once: int
    # A job that has run this long no longer counts towards `most_at_once`.
    counts_for: timedelta | None = None


class DueQueue:
    """The times here say only when to ask the database, since another server may have done the job.

    So the cost follows the number of jobs that fall due, and not the number that there are.
    """

    def __init__(
        self,
        kind: Recurring,
        clock: Clock,
        start_job: Callable[[object, Work], None],
        on_change: Callable[[], None],
    ) -> None:
        self._kind, self._clock = kind, clock
        self._start_job, self._on_change = start_job, on_change
        self._times, self._held_back = _Times(), set[str]()
        # When each began.
        self._running: dict[str, datetime] = {}
        self._skipped: set[str] = set()
        self._is_open = self._is_picking = False

    def add(self, names: Iterable[str]) -> None:
        """Read the times of those that aren't queued yet."""
        self.read_again(name for name in names if name not in self._times)

    def read_again(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._running:
                self._times.set(name, _UNKNOWN)

    def allow(self, held_back: set[str]) -> None:
        """Let jobs start, except those that are held back until a later call."""
        self.read_again(self._skipped - held_back)
        self._skipped &= held_back
        self._held_back, self._is_open = held_back, True

    def close(self) -> None:
        self._is_open = False

    def start_due(self) -> datetime | None:
        """Start what is due. Return when to call again, or None if `on_change` will say."""
        if self._is_picking or not self._is_open or not (first := self._times.first()):
            return None
        if not self._room():
            return self._clock.now() + self._kind.counts_for if self._kind.counts_for else None
        if first[0] > self._clock.now():
            return first[0]
        self._is_picking = True
        self._start_job(_Job("reading the schedule"), self._pick)
        return None

    def _room(self) -> int:
        """Return how many more jobs may start now."""
        counts_for, now = self._kind.counts_for, self._clock.now()
        counted = sum(not counts_for or now - at < counts_for for at in self._running.values())
        return max(self._kind.most_at_once - counted, 0) if self._is_open else 0

    async def _pick(self) -> None:
        size = 0
        try:
            while (room := self._room()) and self._times.due(self._clock.now()):
                # Each pass reads more, to get quickly past what other servers have done.
                size = min(max(room, 2 * size), _MOST_READ_AT_ONCE)
                self._start_oldest(among=await self._read_oldest(size))
        except BaseException:
            self.close()
            raise
        finally:
            self._is_picking = False
            self._on_change()

    async def _read_oldest(self, most: int) -> Collection[str]:
        names, now = list[str](), self._clock.now()
        while len(names) < most and (name := self._times.due(now)):
            self._times.remove(name)
            names.append(name)
        try:
            times = await self._kind.read_times(names)
        except BaseException:
            self.read_again(names)
            raise
        for name, time in times.items():
            # One that was queued meanwhile may have changed since it was read.
            if name not in self._times:
                self._times.set(name, time)
        return times.keys()

    def _start_oldest(self, among: Collection[str]) -> None:
        now = self._clock.now()
        while self._room() and (name := self._times.due(now)) and name in among:
            self._times.remove(name)
            if name in self._held_back:
                self._skipped.add(name)
            else:
                self._running[name] = now
                self._start_job(_Job(self._kind.title.format(name)), partial(self._run, name))

    async def _run(self, name: str) -> None:
        try:
            if await self._kind.run(name):
                self._times.set(name, _UNKNOWN)
            else:
                self._skipped.add(name)
        except Exception:
            self._times.set(name, self._clock.now() + BACK_OFF)
            raise
        finally:
            del self._running[name]
            self.start_due()
            self._on_change()
