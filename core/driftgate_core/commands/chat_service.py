"""The core's side of the `Commands` port, which chat platforms use."""

from driftgate_core.commands.completion import complete
from driftgate_core.commands.inbox import inbox
from driftgate_core.commands.intake import DurableIntake
from driftgate_core.commands.verbs import VERBS
from driftgate_core.messages.message import Message
from driftgate_core.model.actor import Actor, Origin
from driftgate_core.ports.commands import Choice, StartTask, TellLater
from driftgate_core.workflows.runtime.context import Context


class ChatService:
    def __init__(self, ctx: Context) -> None:
        # A reload replaces it, while the platforms stay connected.
        self.ctx = ctx

    def intake(self, platform: str, start: StartTask, tell: TellLater) -> DurableIntake:
        return DurableIntake(lambda: self.ctx, platform, start, tell)

    async def complete(
        self, actor: Actor, origin: Origin, verb: str, parameter: str, typed: str
    ) -> list[Choice]:
        for param in VERBS[verb].params if verb in VERBS else ():
            if param.name == parameter:
                return await complete(self.ctx, actor, origin, param, typed)
        return []

    async def inbox(self, actor: Actor) -> list[Message]:
        return await inbox(self.ctx, actor)
