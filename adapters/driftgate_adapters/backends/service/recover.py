"""`rollback` and `restart`. Neither needs the repository, or every host."""

import json
from collections.abc import Mapping

from driftgate_adapters.backends.service import catalog
from driftgate_adapters.backends.service.hosts import Seen
from driftgate_adapters.backends.service.rollout import Rollout
from driftgate_core.errors import BackendError
from driftgate_core.model.plan import Plan
from driftgate_core.text import count, some


def _build_of(host: Seen, name: str) -> tuple[str, str]:
    """What a release is, whatever each host calls it. One that another tool made is its name."""
    record = host.records.get(name)
    return (record.commit, record.recipe) if record else (name, "")


def _wanted(seen: Mapping[str, Seen], word: str | None) -> tuple[str, str]:
    """With no word, what the newest live release replaced."""
    fits = []
    for host in seen.values():
        if word is None and host.live and host.release and host.release.previous in host.retained:
            fits.append((host.live, _build_of(host, str(host.release.previous))))
        for name in filter(None, (*host.retained, host.live)) if word else ():
            build = _build_of(host, name)
            if name.lower() == word or (word and len(word) >= 7 and build[0].startswith(word)):
                fits.append((name, build))
    if not fits:
        retained = some(
            sorted({name for it in seen.values() for name in it.retained}, reverse=True)
        )
        missing = (
            f"No release “{word}” is retained."
            if word
            else "There is no earlier release to go back to."
        )
        raise BackendError(missing + f" These are retained: {retained}." * bool(retained))
    return max(fits)[1]


def _own_name(host: Seen, build: tuple[str, str]) -> str | None:
    names = [name for name in (host.live, *host.retained) if name]
    exact = [name for name in names if _build_of(host, name) == build]
    return next(
        iter(exact or [name for name in names if _build_of(host, name)[0] == build[0]]), None
    )


class Rollback(Rollout):
    async def preview(self) -> Plan | None:
        seen, caution = await self.reachable()
        if self.order.saved:
            goal = {host: it for host, it in json.loads(self.order.saved).items() if host in seen}
            if not goal:
                raise BackendError("None of the hosts that it changed can be looked at.")
        else:
            build = _wanted(seen, self.order.args.get("release"))
            goal = {host: _own_name(it, build) for host, it in seen.items()}
        moving = {host: it for host, it in goal.items() if it is None or seen[host].live != it}
        self.goal = {host: it for host, it in moving.items() if it in seen[host].retained}
        self.seen = {host: seen[host] for host in self.goal}
        if lacking := some([host for host in moving if host not in self.goal]):
            if not self.goal:
                raise BackendError(f"That release isn't retained on {lacking}.")
            caution = f"{caution} Left out, since they don't have that release: {lacking}.".strip()
        if not self.goal:
            return None
        self.tasks = [self.turn(host, f"switch to {it}") for host, it in self.goal.items()]
        ends = [
            f"{label} {name} {it.records[name].subject if name in it.records else ''}".strip()
            for host, it in self.seen.items()
            for label, name in (("from", it.live), ("to  ", self.goal[host]))
            if name
        ]
        return self.plan(
            f"Switch {count(len(self.goal), 'host')} to a retained release, one at a time.",
            catalog.ROLLBACK.envelope,
            facts=self.facts(),
            verify=self.gate(),
            undo=self.way_back(),
            way_back="A revert switches back. Neither changes its data.",
            preface=sorted(set(ends)),
            caution=caution,
        )


class Restart(Rollout):
    async def preview(self) -> Plan:
        self.seen, caution = await self.reachable()
        if asked := self.order.args.get("host"):
            chosen = {host: it for host, it in self.seen.items() if host.lower() == asked}
            if not chosen:
                raise BackendError(
                    f"“{asked}” isn't among the hosts that answer: {some(list(self.seen))}."
                )
            self.seen, caution = chosen, ""
        self.tasks = [self.turn(host) for host in self.seen]
        return self.plan(
            f"Restart {count(len(self.seen), 'host')}, one at a time.",
            catalog.RESTART.envelope,
            facts=self.facts(),
            verify=self.gate(),
            way_back="It stops at the first host that doesn't come back.",
            caution=caution,
        )
