"""Going through a service's hosts one at a time, behind its checks."""

import asyncio
from collections.abc import Iterable, Mapping
from functools import partial
from json import dumps

from driftgate_adapters.backends._shared.polling import until
from driftgate_adapters.backends.service import catalog
from driftgate_adapters.backends.service.hosts import Hosts, Seen, failure
from driftgate_adapters.backends.service.operation import Operation, OperationContext, Task
from driftgate_adapters.monitoring.checks import Checker
from driftgate_adapters.monitoring.settings import CheckSettings
from driftgate_core.errors import BackendError, Unsettled
from driftgate_core.model.catalog import Order
from driftgate_core.model.symptom import Health, Reading
from driftgate_core.ports.backend import Journal
from driftgate_core.text import some

_CHECKS_AT_ONCE = 8


async def read(context: OperationContext, checks: Mapping[str, CheckSettings]) -> list[Reading]:
    slots = asyncio.Semaphore(_CHECKS_AT_ONCE)
    return await Checker(checks, context.provisions.variables, context.redactor, slots)()


def faults(readings: Iterable[Reading]) -> str | None:
    return "; ".join(f"{it.name} is {it.health}: {it.evidence}" for it in readings) or None


def is_failing(reading: Reading) -> bool:
    """A slow answer or a certificate that is soon to expire still shows the service at work."""
    return reading.health in (Health.DOWN, Health.UNKNOWN)


class Rollout(Operation):
    def __init__(self, context: OperationContext, order: Order) -> None:
        super().__init__(context, order)
        self.hosts = Hosts(context)
        # The hosts that it goes through, as they were reviewed.
        self.seen: Mapping[str, Seen] = {}
        # The release that each is to be on. A restart has none.
        self.goal: dict[str, str] = {}
        self.must_pass = self.settings.every_check()
        self._touched: list[str] = []
        self._before: dict[str, Health] = {}
        self._journal: Journal

    async def reachable(self) -> tuple[Mapping[str, Seen], str]:
        """The hosts that answer, and a caution about the rest, which mustn't hold up a mend."""
        look = await self.hosts.look()
        if not look.seen:
            raise BackendError(failure(look.problems))
        left_out = f"Left out, since driftgate can't look at them: {some(sorted(look.problems))}."
        return look.seen, left_out * bool(look.problems)

    def facts(self) -> object:
        return {name: each.for_digest() for name, each in self.seen.items()}

    def turn(self, host: str, change: str = "") -> Task:
        restart = self.seen[host].restart_text
        doing = ", then ".join(filter(None, [change, restart]))
        return Task(f"{host}: {doing}", partial(self._take_turn, host))

    def gate(self) -> list[str]:
        """What is looked at after each host, in words."""
        ready = list(dict.fromkeys(it.ready for it in self.seen.values() if it.ready))
        checks = list(self.settings.every_check())
        return [
            *[f"on each host in turn: {some(ready, 2)}"] * bool(ready),
            *[f"after each host: {some(checks)}"] * bool(checks),
        ]

    def way_back(self) -> list[str]:
        """The undo steps, in words."""
        back: dict[str, list[str]] = {}
        for host, each in self.seen.items():
            if each.live:
                back.setdefault(each.live, []).append(host)
        return [f"switch {some(hosts)} back to {release}" for release, hosts in back.items()]

    def snapshot(self) -> dict[str, str]:
        return {host: f"release: {each.live}" for host, each in self.seen.items() if each.live}

    async def apply(self, journal: Journal) -> None:
        self._journal = journal
        readings = await read(self.context, self.settings.every_check())
        self._before = {each.name: each.health for each in readings}
        await super().apply(journal)

    def _former(self) -> dict[str, str]:
        """What each host that has been switched was on before."""
        return {
            it: live for it in self._touched if it in self.goal and (live := self.seen[it].live)
        }

    async def _worse(self) -> str | None:
        readings = await read(self.context, self.settings.every_check())
        return faults(it for it in readings if it.health.rank > self._before[it.name].rank)

    async def _take_turn(self, host: str) -> None:
        self._touched.append(host)
        if former := self._former():
            # Receipts keep `saved`, so later versions must go on reading it.
            self._journal.undo_with(Order(catalog.ROLLBACK.name, saved=dumps(former)))
        try:
            await self.hosts.switch(host, self.goal.get(host), self.seen[host].live)
            await until(self._worse, self.settings.patience)
        except BackendError as error:
            rest = [name for name in self.seen if name not in self._touched]
            spared = f"\nNot switched or restarted: {some(rest)}." * bool(rest)
            why = f"{host}: {error}" if isinstance(error, Unsettled) else str(error)
            raise Unsettled(why + spared, worse=bool(former)) from None

    async def settle(self) -> str:
        if self.goal:
            look = await self.hosts.look()
            for host, release in self.goal.items():
                if host not in look.seen or look.seen[host].live != release:
                    why = look.problems.get(host, f"it isn't on {release}")
                    raise Unsettled(f"{host}: {why}", worse=False)
        readings: list[Reading] = []

        async def failing() -> str | None:
            readings[:] = await read(self.context, self.must_pass)
            return faults(filter(is_failing, readings))

        try:
            await until(failing, self.settings.patience)
        except Unsettled as why:
            worse = any(it.health.rank > self._before[it.name].rank for it in readings)
            before = "" if worse else "\nThat was so before too, so nothing is undone."
            raise Unsettled(f"{why}{before}", worse=worse) from None
        on = f"on {some(sorted(set(self.goal.values())))}" if self.goal else "restarted"
        return self.context.shown(f"Now {on}, with its checks passing: {some(list(self.seen))}.")

    async def undo(self, journal: Journal) -> str:
        """A host that can't be put back doesn't keep the others from it."""
        former, errors = self._former(), []
        for host, release in reversed(former.items()):
            switch = partial(self.hosts.switch, host, release, release, self.goal[host])
            try:
                await self.perform(f"undo {host}: back to {release}", Task("", switch), journal)
            except BackendError as error:
                errors.append(str(error))
        if errors:
            journal.undo_with(Order(catalog.ROLLBACK.name, saved=dumps(former)))
            raise BackendError("\n".join(errors))
        await until(self._worse, self.settings.patience)
        new = [host for host in self._touched if host not in former]
        stuck = f" With no earlier release to go back to: {some(new)}." * bool(new)
        releases = some(sorted(set(former.values())))
        return self.context.shown(
            f"Rolled {some(list(former))} back to {releases}. No check is worse than before.{stuck}"
        )
