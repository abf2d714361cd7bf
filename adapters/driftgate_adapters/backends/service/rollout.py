"""Switching or restarting a service's hosts one at a time, with health checks after each."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from json import dumps

from driftgate_adapters.backends._shared.polling import until
from driftgate_adapters.backends.service import catalog
from driftgate_adapters.backends.service.draining import Draining
from driftgate_adapters.backends.service.hosts import Hosts, HostState, command_text, failure
from driftgate_adapters.backends.service.operation import Operation, OperationContext, Task
from driftgate_adapters.monitoring.checks import Checker
from driftgate_adapters.monitoring.settings import CheckSettings
from driftgate_core.errors import BackendError, Unsettled
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Plan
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
        self._draining = Draining(context) if self.settings.balancer else None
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
        hosts = {name: each.for_digest() for name, each in self.reviewed.items()}
        return (hosts, self._draining.facts()) if self._draining else hosts

    async def host_tasks(
        self, change: Callable[[str], str], needs_every_balancer: bool = False
    ) -> list[Task]:
        """Return the steps for the reviewed hosts. `change` says what is done to a host."""
        hosts, draining, tasks = list(self.reviewed), self._draining, []
        for host in await draining.review(hosts, needs_every_balancer) if draining else hosts:
            restart = command_text(self.reviewed[host].restart)
            before, after = draining.titles(host) if draining else ("", "")
            doing = ", then ".join(filter(None, [change(host), restart]))
            steps = ((before, self._take_out), (doing, self._switch), (after, self._put_back))
            tasks += [Task(f"{host}: {it}", partial(work, host)) for it, work in steps if it]
        return tasks

    def with_draining(self, plan: Plan) -> Plan:
        """Add to the plan what a reviewer has to know about the load balancers."""
        if not (self._draining and plan.script):
            return plan
        redacted = self.context.redacted
        preface = (*plan.script.preface, *map(redacted, self._draining.notes()))
        caution = f"{redacted(self._draining.caution())} {plan.caution}".strip()
        return replace(plan, caution=caution, script=replace(plan.script, preface=preface))

    def verify_steps(self) -> list[str]:
        """Describe what is checked after each host."""
        ready = list(dict.fromkeys(filter(None, (it.ready_text for it in self.reviewed.values()))))
        checks = list(self.settings.all_checks())
        steps = []
        if ready:
            steps.append(f"on each host in turn: {some(ready, 2)}")
        if checks:
            steps.append(f"after each host: {some(checks)}")
        if self._draining:
            steps.append("the load balancer serves each host that is put back")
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
        with self._reporting_drained(journal):
            await super().apply(journal)

    def _reporting_drained(self, journal: Journal) -> AbstractContextManager[None]:
        return self._draining.reporting(journal) if self._draining else nullcontext()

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

    def _untouched(self) -> str:
        rest = [name for name in self.reviewed if name not in self._touched]
        return f"\nNot switched or restarted: {some(rest)}." if rest else ""

    @contextmanager
    def _failing_the_release(self, host: str) -> Iterator[None]:
        """Treat an error as the release's fault, so that the switched hosts are rolled back."""
        try:
            yield
        except BackendError as error:
            why = f"{host}: {error}" if isinstance(error, Unsettled) else str(error)
            worse = bool(self._previous_releases())
            drained = "" if worse else self._left_drained()
            raise Unsettled(why + drained + self._untouched(), worse=worse) from None

    def _left_drained(self) -> str:
        return self._draining.left_drained() if self._draining else ""

    async def _take_out(self, host: str) -> str:
        assert self._draining
        try:
            return await self._draining.take_out(host)
        except BackendError as error:
            raise BackendError(f"{error}{self._left_drained()}{self._untouched()}") from None

    async def _put_back(self, host: str) -> None:
        assert self._draining
        with self._failing_the_release(host):
            await self._draining.put_back(host)
            await until(self._worsened_checks, self.settings.patience)

    async def _switch(self, host: str) -> None:
        self._touched.append(host)
        if previous := self._previous_releases():
            # Receipts keep `saved`, so later versions must go on reading it.
            self._journal.undo_with(Order(catalog.ROLLBACK.name, saved=dumps(previous)))
        with self._failing_the_release(host):
            await self.hosts.switch(host, self.goal.get(host), self.reviewed[host].live)
            # Checks that go through the balancer can't pass while its last host is drained.
            if not (self._draining and self._draining.is_last(host)):
                await until(self._worsened_checks, self.settings.patience)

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
        if self._draining and (wrong := await self._draining.not_serving()):
            raise Unsettled(wrong, worse=False)
        on = f"on {some(sorted(set(self.goal.values())))}" if self.goal else "restarted"
        return self.context.redacted(
            f"Now {on}, with its checks passing: {some(list(self.reviewed))}."
        )

    async def _switch_back(self, host: str, release: str) -> str:
        note = await self._draining.take_out(host, undoing=True) if self._draining else ""
        await self.hosts.switch(host, release, release, self.goal[host])
        if self._draining:
            await self._draining.put_back(host)
        return note

    async def undo(self, journal: Journal) -> str:
        """Roll back the switched hosts. If one fails, the others are still rolled back."""
        previous, errors = self._previous_releases(), []
        hosts = list(reversed(previous))
        with self._reporting_drained(journal):
            for host in await self._draining.order_now(hosts) if self._draining else hosts:
                release = previous[host]
                task = Task("", partial(self._switch_back, host, release))
                try:
                    await self.perform(f"undo {host}: back to {release}", task, journal)
                except BackendError as error:
                    errors.append(str(error))
        if errors:
            journal.undo_with(Order(catalog.ROLLBACK.name, saved=dumps(previous)))
            raise BackendError("\n".join(errors) + self._left_drained())
        await until(self._worsened_checks, self.settings.patience)
        new = [host for host in self._touched if host not in previous]
        note = f" No earlier release to roll back to on {some(new)}." if new else ""
        note += self._left_drained().replace("\n", " ")
        names, releases = some(list(previous)), some(sorted(set(previous.values())))
        return self.context.redacted(
            f"Rolled {names} back to {releases}. No check is worse than before.{note}"
        )
