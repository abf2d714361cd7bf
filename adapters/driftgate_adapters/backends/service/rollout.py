"""Switching or restarting a service's hosts one at a time, with health checks after each."""

import asyncio
from collections.abc import Iterable, Mapping
from functools import partial
from json import dumps

from driftgate_adapters.backends._shared.polling import until
from driftgate_adapters.backends.service import catalog
from driftgate_adapters.backends.service.hosts import Hosts, HostState, failure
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


def describe_failures(readings: Iterable[Reading]) -> str | None:
    failures = [f"{reading.name} is {reading.health}: {reading.evidence}" for reading in readings]
    return "; ".join(failures) or None


def is_failing(reading: Reading) -> bool:
    """Whether a check fails. A slow answer or a certificate that expires soon doesn't count."""
    return reading.health in (Health.DOWN, Health.UNKNOWN)


class Rollout(Operation):
    def __init__(self, context: OperationContext, order: Order) -> None:
        super().__init__(context, order)
        self.hosts = Hosts(context)
        # The hosts that it goes through, as they were reviewed.
        self.reviewed: Mapping[str, HostState] = {}
        # The release that each is to be on. A restart has none.
        self.goal: dict[str, str] = {}
        self.must_pass = self.settings.all_checks()
        self._touched: list[str] = []
        self._before: dict[str, Health] = {}
        self._journal: Journal

    async def reachable(self) -> tuple[Mapping[str, HostState], str]:
        """Return the hosts that answer, and a caution about the rest, which mustn't block a fix."""
        states = await self.hosts.inspect()
        if not states.by_host:
            raise BackendError(failure(states.problems))
        left_out = f"Left out, since driftgate can't look at them: {some(sorted(states.problems))}."
        return states.by_host, left_out if states.problems else ""

    def facts(self) -> object:
        return {name: each.for_digest() for name, each in self.reviewed.items()}

    def host_task(self, host: str, change: str = "") -> Task:
        restart = self.reviewed[host].restart_text
        doing = ", then ".join(filter(None, [change, restart]))
        return Task(f"{host}: {doing}", partial(self._switch_and_check, host))

    def verify_steps(self) -> list[str]:
        """Describe what is checked after each host."""
        ready = list(dict.fromkeys(state.ready for state in self.reviewed.values() if state.ready))
        checks = list(self.settings.all_checks())
        steps = []
        if ready:
            steps.append(f"on each host in turn: {some(ready, 2)}")
        if checks:
            steps.append(f"after each host: {some(checks)}")
        return steps

    def undo_steps(self) -> list[str]:
        """Describe the undo steps."""
        back: dict[str, list[str]] = {}
        for host, each in self.reviewed.items():
            if each.live:
                back.setdefault(each.live, []).append(host)
        return [f"switch {some(hosts)} back to {release}" for release, hosts in back.items()]

    def snapshot(self) -> dict[str, str]:
        return {host: f"release: {each.live}" for host, each in self.reviewed.items() if each.live}

    async def apply(self, journal: Journal) -> None:
        self._journal = journal
        readings = await read(self.context, self.settings.all_checks())
        self._before = {each.name: each.health for each in readings}
        await super().apply(journal)

    def _previous_releases(self) -> dict[str, str]:
        """Return the release that each switched host was on before, by host."""
        return {
            host: live
            for host in self._touched
            if host in self.goal and (live := self.reviewed[host].live)
        }

    async def _worsened_checks(self) -> str | None:
        readings = await read(self.context, self.settings.all_checks())
        return describe_failures(
            reading for reading in readings if reading.health.rank > self._before[reading.name].rank
        )

    async def _switch_and_check(self, host: str) -> None:
        self._touched.append(host)
        if previous := self._previous_releases():
            # Receipts keep `saved`, so later versions must go on reading it.
            self._journal.undo_with(Order(catalog.ROLLBACK.name, saved=dumps(previous)))
        try:
            await self.hosts.switch(host, self.goal.get(host), self.reviewed[host].live)
            await until(self._worsened_checks, self.settings.patience)
        except BackendError as error:
            rest = [name for name in self.reviewed if name not in self._touched]
            untouched = f"\nNot switched or restarted: {some(rest)}." if rest else ""
            why = f"{host}: {error}" if isinstance(error, Unsettled) else str(error)
            raise Unsettled(why + untouched, worse=bool(previous)) from None

    async def verify(self) -> str:
        if self.goal:
            states = await self.hosts.inspect()
            for host, release in self.goal.items():
                if host not in states.by_host or states.by_host[host].live != release:
                    why = states.problems.get(host, f"it isn't on {release}")
                    raise Unsettled(f"{host}: {why}", worse=False)
        readings: list[Reading] = []

        async def failing() -> str | None:
            readings[:] = await read(self.context, self.must_pass)
            return describe_failures(filter(is_failing, readings))

        try:
            await until(failing, self.settings.patience)
        except Unsettled as why:
            worse = any(
                reading.health.rank > self._before[reading.name].rank for reading in readings
            )
            before = (
                "" if worse else "\nIt was failing before this run too, so nothing is rolled back."
            )
            raise Unsettled(f"{why}{before}", worse=worse) from None
        on = f"on {some(sorted(set(self.goal.values())))}" if self.goal else "restarted"
        return self.context.redacted(
            f"Now {on}, with its checks passing: {some(list(self.reviewed))}."
        )

    async def undo(self, journal: Journal) -> str:
        """Roll back the switched hosts. If one fails, the others are still rolled back."""
        previous, errors = self._previous_releases(), []
        for host, release in reversed(previous.items()):
            switch = partial(self.hosts.switch, host, release, release, self.goal[host])
            try:
                await self.perform(f"undo {host}: back to {release}", Task("", switch), journal)
            except BackendError as error:
                errors.append(str(error))
        if errors:
            journal.undo_with(Order(catalog.ROLLBACK.name, saved=dumps(previous)))
            raise BackendError("\n".join(errors))
        await until(self._worsened_checks, self.settings.patience)
        new = [host for host in self._touched if host not in previous]
        note = f" No earlier release to roll back to on {some(new)}." if new else ""
        hosts, releases = some(list(previous)), some(sorted(set(previous.values())))
        return self.context.redacted(
            f"Rolled {hosts} back to {releases}. No check is worse than before.{note}"
        )
