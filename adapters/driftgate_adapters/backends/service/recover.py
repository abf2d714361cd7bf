"""`rollback` and `restart`. Neither needs the repository, or every host."""

import json
from collections.abc import Mapping

from driftgate_adapters.backends.service import catalog
from driftgate_adapters.backends.service.hosts import HostState
from driftgate_adapters.backends.service.rollout import Rollout
from driftgate_core.errors import BackendError
from driftgate_core.model.plan import Plan
from driftgate_core.text import count, some


def _build_of(host: HostState, name: str) -> tuple[str, str]:
    """Return a release's commit and recipe, which are the same whatever each host calls it.

    A release that another tool made has only its name.
    """
    record = host.records.get(name)
    return (record.commit, record.recipe) if record else (name, "")


def _choose_build(seen: Mapping[str, HostState], requested: str | None) -> tuple[str, str]:
    """Return the requested build, or by default the one that the newest live release replaced."""
    matches = []
    for host in seen.values():
        if (
            requested is None
            and host.live
            and host.release
            and host.release.previous in host.retained
        ):
            matches.append((host.live, _build_of(host, str(host.release.previous))))
        for name in filter(None, (*host.retained, host.live)) if requested else ():
            build = _build_of(host, name)
            if name.lower() == requested or (
                requested and len(requested) >= 7 and build[0].startswith(requested)
            ):
                matches.append((name, build))
    if not matches:
        retained = some(
            sorted({name for state in seen.values() for name in state.retained}, reverse=True)
        )
        missing = (
            f"No release “{requested}” is retained."
            if requested
            else "There is no earlier release to go back to."
        )
        raise BackendError(f"{missing} These are retained: {retained}." if retained else missing)
    return max(matches)[1]


def _name_on_host(host: HostState, build: tuple[str, str]) -> str | None:
    names = [name for name in (host.live, *host.retained) if name]
    exact = [name for name in names if _build_of(host, name) == build]
    return next(
        iter(exact or [name for name in names if _build_of(host, name)[0] == build[0]]), None
    )


class Rollback(Rollout):
    async def preview(self) -> Plan | None:
        seen, caution = await self.reachable()
        if self.order.saved:
            goal = {
                host: release
                for host, release in json.loads(self.order.saved).items()
                if host in seen
            }
            if not goal:
                raise BackendError("driftgate can't check any of the hosts that the run changed.")
        else:
            build = _choose_build(seen, self.order.args.get("release"))
            goal = {host: _name_on_host(state, build) for host, state in seen.items()}
        moving = {
            host: release
            for host, release in goal.items()
            if release is None or seen[host].live != release
        }
        self.goal = {
            host: release for host, release in moving.items() if release in seen[host].retained
        }
        self.reviewed = {host: seen[host] for host in self.goal}
        if lacking := some([host for host in moving if host not in self.goal]):
            if not self.goal:
                raise BackendError(f"That release isn't retained on {lacking}.")
            caution = f"{caution} Left out, since they don't have that release: {lacking}.".strip()
        if not self.goal:
            return None
        self.tasks = await self.host_tasks(lambda host: f"switch to {self.goal[host]}")
        ends = [
            f"{label} {name} {state.records[name].subject if name in state.records else ''}".strip()
            for host, state in self.reviewed.items()
            for label, name in (("from", state.live), ("to  ", self.goal[host]))
            if name
        ]
        plan = self.plan(
            f"Switch {count(len(self.goal), 'host')} to a retained release, one at a time.",
            catalog.ROLLBACK.envelope,
            facts=self.facts(),
            verify=self.verify_steps(),
            undo=self.undo_steps(),
            way_back="A revert switches back. Neither changes its data.",
            preface=sorted(set(ends)),
            caution=caution,
        )
        return self.with_draining(plan)


class Restart(Rollout):
    async def preview(self) -> Plan:
        self.reviewed, caution = await self.reachable()
        if asked := self.order.args.get("host"):
            chosen = {host: state for host, state in self.reviewed.items() if host.lower() == asked}
            if not chosen:
                raise BackendError(
                    f"“{asked}” isn't among the hosts that answer: {some(list(self.reviewed))}."
                )
            self.reviewed, caution = chosen, ""
        self.tasks = await self.host_tasks(lambda _: "")
        plan = self.plan(
            f"Restart {count(len(self.reviewed), 'host')}, one at a time.",
            catalog.RESTART.envelope,
            facts=self.facts(),
            verify=self.verify_steps(),
            way_back="It stops at the first host that doesn't come back.",
            caution=caution,
        )
        return self.with_draining(plan)
