"""Planning the actions that new findings are offered, each in a task of its own."""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from driftgate_core.errors import BackendError, Refusal
from driftgate_core.model.catalog import Order
from driftgate_core.model.finding import Finding, Remedy
from driftgate_core.model.plan import Plan
from driftgate_core.model.target import Target
from driftgate_core.workflows.runtime.context import Context

log = logging.getLogger(__name__)
# Beyond these, an offer gets a button on its card and no preview.
_MOST_STARTED_AT_ONCE, _MOST_RUNNING = 5, 20


class Offer(NamedTuple):
    target: Target
    order: Order

    @property
    def command(self) -> str:
        return self.order.command(self.target.name)


def offer_for(ctx: Context, finding: Finding) -> Offer | None:
    """Return what to propose automatically for a finding, if anything.

    A runbook is always proposed, and an action only if it may run unattended.
    """
    target, order = ctx.estate.targets.get(finding.target), finding.symptom.offer
    if not target or not order or finding.remedy is not Remedy.ACTION or finding.unseen:
        return None
    grant = ctx.estate.environment(target.environment).autonomy
    wanted = target.is_runbook(order.action) or grant.covers(target.name, order.action)
    return Offer(target, order) if wanted else None


class Previews:
    """The previews that are running. Each gives a plan, or says why there is none."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        # By command.
        self.running: dict[str, asyncio.Task[Plan | str]] = {}

    def start(self, groups: Iterable[Sequence[Finding]]) -> list[asyncio.Task[Plan | str]]:
        """Start the previews for each group whose offers all fit, and return the new tasks."""
        started: list[asyncio.Task[Plan | str]] = []
        for group in groups:
            room = min(_MOST_STARTED_AT_ONCE - len(started), _MOST_RUNNING - len(self.running))
            if not room:
                break
            offers = filter(None, (offer_for(self._ctx, finding) for finding in group))
            new = {each.command: each for each in offers if each.command not in self.running}
            for command, offer in new.items() if len(new) <= room else ():
                self.running[command] = asyncio.create_task(self._preview(offer))
                started.append(self.running[command])
        return started

    def take_finished(self) -> dict[str, Plan | str]:
        done = [command for command, task in self.running.items() if task.done()]
        return {command: self.running.pop(command).result() for command in done}

    def awaited_by(self, finding: Finding) -> str | None:
        """Return the command of the running preview that the finding waits for, if any."""
        offer = offer_for(self._ctx, finding) if self.running else None
        return offer.command if offer and offer.command in self.running else None

    async def cancel(self) -> None:
        for task in self.running.values():
            task.cancel()
        await asyncio.gather(*self.running.values(), return_exceptions=True)

    async def _preview(self, offer: Offer) -> Plan | str:
        target, order = offer
        try:
            async with self._ctx.tools[target.name].backend_for(order).session() as session:
                return await session.preview(order) or f"{order.action} would change nothing."
        except (BackendError, Refusal) as error:
            return f"{order.action} can't be proposed: {error}"
        except Exception:
            log.exception("the preview of %s on %s failed", order.action, target.name)
            return f"{order.action} can't be proposed: its preview failed. The log says why."
