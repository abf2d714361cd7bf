"""`undrain`: putting drained hosts back in the load balancers."""

from functools import partial

from driftgate_adapters.backends.service import catalog
from driftgate_adapters.backends.service.balancer import Balancers
from driftgate_adapters.backends.service.drained import DrainRecord
from driftgate_adapters.backends.service.hosts import Hosts, failure
from driftgate_adapters.backends.service.operation import Operation, Task
from driftgate_core.errors import BackendError, Unsettled
from driftgate_core.model.plan import Plan
from driftgate_core.text import count, some


class Undrain(Operation):
    """Puts back the hosts that a run left drained, or a named host, whoever drained it."""

    async def preview(self) -> Plan | None:
        self._hosts, self._balancers = Hosts(self.context), Balancers(self.context)
        self._record = DrainRecord(self.context)
        self._left = left = await self._record.drained()
        states, asked = await self._hosts.inspect(), self.order.args.get("host")
        known = [*states.by_host, *states.problems]
        chosen = [host for host in known if (host.lower() == asked if asked else host in left)]
        if asked and not chosen:
            raise BackendError(f"“{asked}” isn't among its hosts: {some(known)}.")
        if not chosen:
            return None
        view = await self._balancers.look(chosen)
        problems = {host: states.problems[host] for host in chosen if host in states.problems}
        self._goal: dict[str, list[str]] = {}
        for host in (host for host in chosen if host not in problems):
            if names := [
                name
                for name, server in view.of(host).items()
                if name in left.get(host, ()) or (asked and server.drained)
            ]:
                self._goal[host] = names
        problems |= {name: why for (_, name), why in view.problems.items()}
        if not self._goal:
            if problems:
                raise BackendError(failure(problems))
            return None
        cautions = []
        if problems:
            cautions.append(f"Left out, since driftgate can't look at them: {some([*problems])}.")
        if held := [host for host, names in self._goal.items() if {*names} - left.get(host, set())]:
            cautions.append(f"Someone else drained {some(held)}.")
        for host, names in self._goal.items():
            state = states.by_host[host]
            on = f" on {state.live}" if state.live else ""
            self.tasks += [
                Task(
                    f"{host}: check that it is ready{on}: {state.ready_text}",
                    partial(self._hosts.require_ready, host),
                ),
                Task(f"{host}: put back on {some(names)}", partial(self._put_back, host)),
            ]
        return self.plan(
            f"Put {count(len(self._goal), 'host')} back in the load balancer.",
            catalog.UNDRAIN.envelope,
            facts={host: states.by_host[host].for_digest() for host in self._goal},
            verify=["the load balancer serves each host"],
            way_back="A host that isn't healthy stays drained.",
            caution=" ".join(cautions),
        )

    async def _put_back(self, host: str) -> None:
        await self._balancers.put_back(host, self._goal[host])
        if host in self._left:
            await self._record.save(host, self._left[host].difference(self._goal[host]))

    async def verify(self) -> str:
        pairs = [(host, name) for host, names in self._goal.items() for name in names]
        if wrong := await self._balancers.not_serving(pairs):
            raise Unsettled(wrong, worse=False)
        return self.context.redacted(f"The load balancer serves {some(list(self._goal))} again.")
