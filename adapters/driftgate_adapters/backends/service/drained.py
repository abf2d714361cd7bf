"""The record of the hosts that driftgate has drained, and the findings for those left so."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any

from driftgate_adapters.backends.service.balancer import Balancers, Server, View
from driftgate_adapters.backends.service.operation import OperationContext
from driftgate_core.errors import BackendError
from driftgate_core.model.address import SEPARATOR
from driftgate_core.model.memo import UNFINISHED
from driftgate_core.model.plan import Change
from driftgate_core.model.survey import Survey
from driftgate_core.text import as_address, some

# The keys of a memo. Later versions must go on reading them.
_HOST, _BALANCERS, _WRITTEN_AT = "drained_host", "balancers", "written_at"


def address_of(host: str) -> str:
    return as_address(f"{host}{SEPARATOR}put back in the load balancer")


class DrainRecord:
    """Tells the hosts that driftgate has to put back from those that a person drained."""

    def __init__(self, context: OperationContext) -> None:
        self._memory = context.provisions.memory
        self.remedy = f"“run undrain {context.provisions.digest.target}” puts it back"

    async def entries(self) -> dict[str, dict[str, Any]]:
        """Return the entries by host. Whoever dismisses a finding takes charge of its host."""
        memos = (await self._memory.recall()).values()
        return {it.data[_HOST]: it.data for it in memos if _HOST in it.data and not it.dismissed}

    async def drained(self) -> dict[str, set[str]]:
        """Return the balancers where each host has yet to be seen serving again."""
        entries = await self.entries()
        return {host: set(data[_BALANCERS]) for host, data in entries.items() if data[_BALANCERS]}

    async def save(self, host: str, balancers: Collection[str]) -> None:
        """Store where the host is drained. No balancers means that it was seen serving."""
        names = sorted(balancers)
        data = {_HOST: host, _BALANCERS: names, _WRITTEN_AT: datetime.now(UTC).isoformat()}
        if names:
            data[UNFINISHED] = f"a run drained it on {some(names)}. {self.remedy}"
        await self._memory.remember({address_of(host): data})

    async def prune(self) -> None:
        """Forget what was dismissed, and what no finding needs any more."""
        reported = {finding.address for finding in await self._memory.open_findings()}
        obsolete = [
            address
            for address, memo in (await self._memory.recall()).items()
            if _HOST in memo.data
            and (memo.dismissed or not (memo.data[_BALANCERS] or address in reported))
        ]
        await self._memory.remember(dict.fromkeys(obsolete))


def _not_serving(servers: Mapping[str, Server], balancers: Collection[str]) -> list[str]:
    return [
        f"{servers[name].status} on {name}" if name in servers else f"not seen on {name}"
        for name in sorted(balancers)
        if not (name in servers and servers[name].is_serving)
    ]


async def _look(context: OperationContext) -> tuple[View, str]:
    """Look at the balancers. The text says why that failed, wholly or in part."""
    if not context.settings.balancer:
        return View({}, {}), "The target no longer has a balancer"
    try:
        view = await Balancers(context).look()
    except BackendError as error:
        return View({}, {}), str(error)
    return view, " ".join(dict.fromkeys(view.problems.values()))


async def survey_drained(context: OperationContext) -> Survey:
    """Report each host that a run drained, until its balancers are seen to serve it."""
    record = DrainRecord(context)
    await record.prune()
    entries, findings = await record.entries(), []
    if drained := {host: data for host, data in entries.items() if data[_BALANCERS]}:
        view, trouble = await _look(context)
        # A scan holds no lease, so a run may have drained the host again during the look.
        now = await record.entries()
        for host, data in drained.items():
            if states := _not_serving(view.of(host), data[_BALANCERS]):
                note = f"a run drained it, and it is {some(states)}. {trouble or record.remedy}"
                findings.append(Change.left_undone(address_of(host), context.redacted(note)))
            elif now.get(host) == data:
                await record.save(host, ())
    return Survey(None, frozenset(map(address_of, entries)), unmanaged=tuple(findings))
