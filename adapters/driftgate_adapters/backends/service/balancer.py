"""A service's load balancers: HAProxy's runtime API, reached through Ansible."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from driftgate_adapters.backends.ansible.hosts import NO_HOSTS
from driftgate_adapters.backends.service.hosts import Hosts, failure
from driftgate_adapters.backends.service.operation import OperationContext
from driftgate_core.errors import BackendError
from driftgate_core.text import clip, some

Step = Literal["wait", "drain", "put_back"]
# A host and a balancer.
Pair = tuple[str, str]


@dataclass(frozen=True)
class Server:
    """One host, as one balancer sees it."""

    # As HAProxy writes it: "backend/server".
    name: str
    status: str
    # It is set to drain, or is in maintenance.
    drained: bool
    weightless: bool
    # The servers of its backend that are given new requests, and pass their checks.
    serving: Sequence[str]

    @property
    def is_serving(self) -> bool:
        return self.name in self.serving

    @property
    def gets_requests(self) -> bool:
        """Whether it is given requests, even if its checks have begun to fail."""
        return self.status.startswith(("UP", "no check")) and not self.weightless


@dataclass(frozen=True)
class View:
    """One look at the balancers."""

    servers: Mapping[Pair, Server]
    # Why the other pairs couldn't be looked at.
    problems: Mapping[Pair, str]

    @property
    def balancers(self) -> list[str]:
        return sorted({balancer for _, balancer in self.servers})

    def of(self, host: str) -> dict[str, Server]:
        """Return the host's server on each balancer."""
        return {balancer: each for (name, balancer), each in self.servers.items() if name == host}

    def require_complete(self) -> None:
        _raise_for(self.problems)


def _raise_for(problems: Mapping[Pair, str]) -> None:
    if problems:
        raise BackendError(failure({balancer: why for (_, balancer), why in problems.items()}))


class Balancers:
    def __init__(self, context: OperationContext) -> None:
        assert context.settings.balancer, "only a target with a balancer has one to ask"
        self._context, self.settings = context, context.settings.balancer

    async def _ask(
        self,
        hosts: Collection[str] | None,
        steps: Mapping[str, Step],
        limit: timedelta = timedelta(),
        insist: bool = False,
    ) -> tuple[dict[Pair, Any], dict[Pair, str]]:
        """Return the answers and the errors. With no steps, it looks at every balancer."""
        settings = self.settings
        report, redactor = await Hosts(self._context).play(
            "balancer",
            hosts=None if hosts is None else list(hosts),
            balancers=list(steps) or settings.hosts,
            steps=steps,
            socket=settings.socket,
            backend=settings.backend,
            server=settings.server,
            become=settings.become,
            seconds=limit.total_seconds(),
            insist=insist,
        )
        tasks = {(task.host, task.module): task for task in report.tasks}
        answers, problems = {}, {}
        for host in sorted(report.hosts if hosts is None else hosts):
            asked = tasks.get((host, "driftgate_haproxy"))
            if not (asked and asked.result.get("items")):
                why = report.problems().get(host, "it has left the inventory, or has no balancer")
                raise BackendError(f"{host}: {why}")
            balancers = tasks[host, "debug"].result["msg"].splitlines()
            for balancer, item in zip(balancers, asked.result["items"], strict=True):
                message = str(item.get("msg"))
                try:
                    answers[host, balancer] = json.loads(message)["answer"]
                except ValueError:
                    problems[host, balancer] = clip(" ".join(redactor.text(message).split()), 500)
        if not report.hosts:
            raise BackendError(NO_HOSTS)
        return answers, problems

    async def look(self, hosts: Collection[str] | None = None) -> View:
        answers, problems = await self._ask(hosts, {})
        return View({pair: Server(**answer) for pair, answer in answers.items()}, problems)

    async def not_serving(self, pairs: Collection[Pair]) -> str | None:
        """Say which of these hosts a fresh look doesn't show being served by their balancers."""
        servers = (await self.look({host for host, _ in pairs})).servers
        wrong = [
            f"{host} is {server.status if server else 'not seen'} on {name}"
            for host, name in sorted(pairs)
            if not ((server := servers.get((host, name))) and server.is_serving)
        ]
        return some(wrong) or None

    async def drain(self, host: str, steps: Mapping[str, Step], insist: bool) -> int:
        """Drain the host, or only wait for it. Return how many connections outlasted the limit."""
        answers, problems = await self._ask([host], steps, self.settings.drain_timeout, insist)
        _raise_for(problems)
        return sum(answers.values())

    async def put_back(self, host: str, balancers: Sequence[str]) -> None:
        """Put the host back, and wait until each balancer serves it."""
        steps: dict[str, Step] = dict.fromkeys(balancers, "put_back")
        _, problems = await self._ask([host], steps, self._context.settings.patience)
        _raise_for(problems)
