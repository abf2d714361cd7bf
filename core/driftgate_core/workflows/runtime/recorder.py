"""Writing audit events and messages, in the transaction of the change that they are about."""

from collections.abc import Sequence
from typing import Any

from driftgate_core.messages.outgoing import Outgoing, for_sinks
from driftgate_core.model.actor import SYSTEM, is_sink
from driftgate_core.model.audit import Event
from driftgate_core.model.estate import Environment
from driftgate_core.policy.renames import rules_for
from driftgate_core.ports.store import Transaction
from driftgate_core.workflows.runtime.context import Context


class Recorder:
    def __init__(self, ctx: Context, tx: Transaction, actor: str = SYSTEM) -> None:
        self.ctx, self.tx, self.actor = ctx, tx, actor
        self.now = ctx.clock.now()

    async def audit(self, event: str, target: str | None, **detail: Any) -> None:
        await self.tx.audit.add(Event(self.now, self.actor, event, target, None, detail))

    async def send(self, environment: str, outgoing: Outgoing) -> None:
        await self.post((await self.rules_for(environment)).channels, outgoing)

    async def rules_for(self, environment: str) -> Environment:
        """Return an environment's rules, even if it has been renamed or removed."""
        estate = self.ctx.estate
        known = None if environment in estate.environments else await self.tx.configuration.get()
        return rules_for(environment, known.environments if known else {}, estate)

    async def rules_of(self, target: str) -> Environment:
        found = self.ctx.estate.targets.get(target) or (await self.tx.configuration.targets()).get(
            target
        )
        return await self.rules_for(found.environment if found else "")

    async def channels_for(self, target: str) -> Sequence[str]:
        """Return a target's channels. A removed target keeps those of its last environment."""
        return (
            (await self.rules_of(target)).channels if target else self.ctx.estate.channels_for("")
        )

    async def post(self, channels: Sequence[str], outgoing: Outgoing) -> None:
        chats = [channel for channel in channels if not is_sink(channel)]
        await self.tx.outbox.add(chats, outgoing, self.now)
        if (sinks := list(filter(is_sink, channels))) and (plain := for_sinks(outgoing)):
            await self.tx.outbox.add(sinks, plain, self.now)
