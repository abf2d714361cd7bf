"""Turning what a target's watch sees into hints, and keeping why a watch doesn't work."""

import logging
from collections.abc import Sequence
from datetime import datetime

from driftgate_core.model.hint import Hint
from driftgate_core.model.memo import Memo
from driftgate_core.ports.store import Reader
from driftgate_core.ports.tools import Notice
from driftgate_core.workflows.drift.events import add_hints
from driftgate_core.workflows.runtime.context import Context

log = logging.getLogger(__name__)
# The memo's address. No resource has one like it.
_PROBLEM = "(watch problem)"


def lease_name(target: str) -> str:
    return f"the watch of {target}"


async def problems(reader: Reader, now: datetime) -> dict[str, str]:
    """Return why each watch that a server has taken on doesn't work, by target."""
    stored = await reader.memos.at_addresses([_PROBLEM])
    leases = await reader.leases.active(now) if stored else {}
    return {name: memo.data["text"] for name, _, memo in stored if lease_name(name) in leases}


class HintListener:
    def __init__(self, ctx: Context, target: str) -> None:
        self._ctx, self._target = ctx, target
        self._has_reported = False
        self._problem: str | None = None

    async def changed(self, notices: Sequence[Notice]) -> None:
        now = self._ctx.clock.now()
        hints = [Hint(self._target, notice.address, now, notice.edit) for notice in notices]
        await add_hints(self._ctx, hints)

    async def problem(self, text: str | None) -> None:
        if self._has_reported and text == self._problem:
            return
        async with self._ctx.store.write() as tx:
            await tx.memos.save(self._target, {_PROBLEM: Memo({"text": text}) if text else None})
        self._has_reported, self._problem = True, text
        if text:
            log.warning("the watch of %s fails, but its scans go on. %s", self._target, text)
        else:
            log.info("following the objects of %s", self._target)
