"""`rollback` and `restart`. Neither needs the repository, or every host."""

import json
from collections.abc import Mapping

from driftgate_adapters.infra.service import catalog
from driftgate_adapters.infra.service.hosts import Seen
from driftgate_adapters.infra.service.rollout import Rollout
from driftgate_core.errors import BackendError
from driftgate_core.model.plan import Plan
from driftgate_core.text import count, some


def _named(seen: Mapping[str, Seen], word: str) -> str:
    """The newest release with that name or commit."""
    records = {name: it for each in seen.values() for name, it in each.records.items()}
    names = {name for it in seen.values() for name in (*it.retained, it.live) if name}
    fits = [
        name
        for name in names
        if name.lower() == word
        or (len(word) >= 7 and name in records and records[name].commit.startswith(word))
    ]
    if not fits:
        retained = sorted({name for it in seen.values() for name in it.retained}, reverse=True)
        raise BackendError(
            f"No release “{word}” is retained. These are: {some(retained) or 'none'}."
        )
    return max(fits)


def _previous(seen: Mapping[str, Seen]) -> str:
    """After a deploy that stopped part-way, the hosts that it didn't reach are there already."""
    live = [(it.live, it.release.previous or "") for it in seen.values() if it.release]
    if not (previous := max(live, default=("", ""))[1]):
        raise BackendError("There is no earlier release to go back to.")
    return previous


class Rollback(Rollout):
    async def preview(self) -> Plan | None:
        seen, caution = await self.reachable()
        if self.order.saved:
            goal = {host: it for host, it in json.loads(self.order.saved).items() if host in seen}
            if not goal:
                raise BackendError("None of the hosts that it changed can be looked at.")
        else:
            word = self.order.args.get("release")
            goal = dict.fromkeys(seen, _named(seen, word) if word else _previous(seen))
        self.goal = {host: it for host, it in goal.items() if seen[host].live != it}
        self.seen = {host: seen[host] for host in self.goal}
        for host, release in self.goal.items():
            if release not in seen[host].retained:
                others = some(seen[host].retained) or "none"
                raise BackendError(f"{host} doesn't have {release}. It retains: {others}.")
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
