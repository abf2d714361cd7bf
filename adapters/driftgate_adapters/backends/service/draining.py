"""Keeping each host out of the load balancers while a rollout changes it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from driftgate_adapters.backends.service import balancer
from driftgate_adapters.backends.service.balancer import Balancers, Pair, Server, View
from driftgate_adapters.backends.service.drained import DrainRecord, address_of
from driftgate_adapters.backends.service.operation import OperationContext
from driftgate_core.errors import BackendError
from driftgate_core.model.proposal import Step
from driftgate_core.ports.backend import Journal
from driftgate_core.text import count, duration, some


class Draining:
    def __init__(self, context: OperationContext) -> None:
        self._balancers, self._record = Balancers(context), DrainRecord(context)
        self._limit = duration(self._balancers.settings.drain_timeout)
        self._goes_on = self._balancers.settings.on_timeout == "continue"
        # By host, the balancers where driftgate has drained it, in this run or an earlier one.
        self._drained: dict[str, set[str]] = {}
        self._reviewed = View({}, {})
        # The hosts that the card says will be the last one serving.
        self._last: list[str] = []
        # By host, the balancers where this run has drained it.
        self._taken_out: dict[str, list[str]] = {}
        # The hosts that the journal has as left drained.
        self._reported: set[str] = set()
        self._returned: set[Pair] = set()

    def _is_held(self, host: str, name: str, server: Server) -> bool:
        """Whether someone else has taken the host out of this balancer."""
        return server.weightless or (server.drained and name not in self._drained.get(host, ()))

    def _to_drain(self, host: str, servers: Mapping[str, Server]) -> list[str]:
        return [name for name, each in servers.items() if not self._is_held(host, name, each)]

    async def review(self, hosts: Sequence[str], needs_all: bool) -> list[str]:
        """Look at the balancers, and return the hosts in the order to go through them.

        Those that aren't serving come first, so that they can take over from the others.
        """
        self._drained = await self._record.drained()
        self._reviewed = view = await self._balancers.look(hosts)
        if needs_all:
            view.require_complete()
        names = [(name, server.name) for (_, name), server in view.servers.items()]
        if shared := sorted({server for name, server in names if names.count((name, server)) > 1}):
            raise BackendError(
                f"Several hosts are {some(shared)} in HAProxy. Check balancer.server."
            )
        order = _serving_last(hosts, view)
        back: set[tuple[str, str]] = set()
        for host in order:
            servers = view.of(host)
            if _last_on(servers, back):
                self._last.append(host)
            back.update((name, servers[name].name) for name in self._to_drain(host, servers))
        return order

    async def order_now(self, hosts: list[str]) -> list[str]:
        """Order the hosts as `review` does, by a fresh look if the balancers give one."""
        with suppress(BackendError):
            return _serving_last(hosts, await self._balancers.look(hosts)) if hosts[1:] else hosts
        return hosts

    def facts(self) -> object:
        pairs = sorted(self._reviewed.servers.items())
        return self._last, [(*at, each.name, self._is_held(*at, each)) for at, each in pairs]

    def caution(self) -> str:
        cautions = []
        if self._last:
            last = some(self._last)
            cautions.append(f"{last} is the last host serving, so requests fail while it is out.")
        if unseen := [f"{host} on {name}" for host, name in sorted(self._reviewed.problems)]:
            why = next(iter(self._reviewed.problems.values()))
            cautions.append(f"Not drained, so requests may fail: {some(unseen)}. {why}")
        return " ".join(cautions)

    def notes(self) -> list[str]:
        """Describe, for the card, what the steps don't show."""
        result = "it goes on and cuts them" if self._goes_on else "the run stops"
        lines = [f"If connections outlast {self._limit}, {result}."]
        for (host, name), server in sorted(self._reviewed.servers.items()):
            if self._is_held(host, name, server):
                lines.append(f"Someone else drained {host} on {name}. It stays drained.")
            elif server.drained:
                lines.append(f"An earlier run left {host} drained on {name}.")
        return lines

    def titles(self, host: str) -> tuple[str, str]:
        """Return the steps before and after the host's change. Either may be empty."""
        servers = self._reviewed.of(host)
        wait = "wait for its connections" if servers else ""
        if where := some(self._to_drain(host, servers)):
            return f"drain on {where}, and {wait}", f"once healthy, put back on {where}"
        return wait, ""

    def is_last(self, host: str) -> bool:
        return host in self._last

    async def take_out(self, host: str, undoing: bool = False) -> str:
        """Drain the host. An undo never stops for connections, or a bad release would stay."""
        if not (reviewed := self._reviewed.of(host)):
            return ""
        view = await self._balancers.look([host])
        servers = {name: each for name, each in view.of(host).items() if name in reviewed}
        if servers.keys() != reviewed.keys():
            view.require_complete()
            raise BackendError("The inventory's load balancers have changed since the review.")
        if (alone := _last_on(servers, set())) and host not in self._last:
            raise BackendError(
                f"{host} is now the last host serving on {some(alone)}, so it wasn't drained."
            )
        ours = self._to_drain(host, servers)
        # The plan has no step that would put such a host back.
        if ours and not (undoing or self._to_drain(host, reviewed)):
            raise BackendError(f"Someone put {host} back after the review, so it wasn't changed.")
        was_out = bool(self._drained.get(host)) and any(servers[name].drained for name in ours)
        self._taken_out[host] = ours
        if ours:
            await self._save(host, self._drained.get(host, set()).union(ours))
        steps: dict[str, balancer.Step] = {
            name: "drain" if name in ours else "wait" for name in servers
        }
        insist = undoing or self._goes_on
        if not (left := await self._balancers.drain(host, steps, insist)):
            return ""
        problem = f"{host} still had {count(left, 'connection')} after {self._limit}"
        if insist:
            return f"{problem}. The run went on."
        # Nothing shows that a host which an earlier run left drained is healthy.
        if ours and not was_out:
            await self.put_back(host)
            raise BackendError(f"{problem}, so it was put back unchanged.")
        raise BackendError(f"{problem}, so it wasn't changed.")

    async def put_back(self, host: str) -> None:
        """Put the host back where driftgate drained it. The caller has seen that it is healthy."""
        drained = self._drained.get(host, set())
        if names := self._taken_out.get(host):
            await self._balancers.put_back(host, names)
            await self._save(host, drained.difference(names))
            self._returned.update((host, name) for name in names)

    async def _save(self, host: str, balancers: set[str]) -> None:
        await self._record.save(host, balancers)
        self._drained[host] = balancers

    async def not_serving(self) -> str | None:
        """Say which of the hosts that were put back aren't being served."""
        return await self._balancers.not_serving(self._returned) if self._returned else None

    def _left(self) -> list[str]:
        return [host for host in self._taken_out if self._drained.get(host)]

    def left_drained(self) -> str:
        """Return a line for an error that names the hosts which are still out, if any are."""
        left = self._left()
        return (
            f"\nStill drained: {some(left)}. Once healthy, {self._record.remedy}." if left else ""
        )

    @contextmanager
    def reporting(self, journal: Journal) -> Iterator[None]:
        """However the block ends, record which hosts it leaves drained."""
        try:
            yield
        finally:
            left = set(self._left())
            for host in sorted(left | self._reported):
                journal.step(address_of(host), Step.UNDONE if host in left else Step.DONE)
            self._reported = left


def _serving_last(hosts: Sequence[str], view: View) -> list[str]:
    return sorted(hosts, key=lambda host: any(it.is_serving for it in view.of(host).values()))


def _last_on(servers: Mapping[str, Server], back: set[tuple[str, str]]) -> list[str]:
    """Return the balancers where no other server would serve.

    `back` has each balancer and server that will have been put back by then.
    """
    return [
        name
        for name, server in servers.items()
        if server.gets_requests
        and not {*server.serving, *(other for at, other in back if at == name)} - {server.name}
    ]
