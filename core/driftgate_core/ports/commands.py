"""How chat platforms and agents give commands to the core."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from driftgate_core.messages.message import Message
from driftgate_core.messages.reply import Reply
from driftgate_core.model.actor import Actor, Origin
from driftgate_core.model.command import Command, StoredCommand
from driftgate_core.model.request import Request

# Tells the person something in place. False if that failed.
Warn = Callable[[Message], Awaitable[bool]]
# Tells the person with no response URL or token. It raises `ChatUnavailable` to be tried again.
TellLater = Callable[[Command, Message], Awaitable[None]]
# Starts work in the background. The platform waits for that work before it closes.
StartTask = Callable[[Coroutine[Any, Any, None]], object]


@dataclass(frozen=True)
class Choice:
    """One way to complete a parameter."""

    value: str
    about: str


class Ticket(Protocol):
    """One command that has been received."""

    stored: StoredCommand
    # True once it is stored, or the person knows that it isn't.
    may_acknowledge: bool
    # The person was told that it wasn't stored, so they must get an answer in any case.
    warned: bool
    # Storing it failed at once.
    refused: bool

    async def carry_out(
        self, actor: Actor, on_wait: Callable[[str], Awaitable[None]]
    ) -> Reply | None:
        """Carry the command out. Returns None if another server answers it."""


class Intake(Protocol):
    """Takes one platform's commands, and stores each before it is acknowledged."""

    async def receive(
        self, command: Command, warn: Warn, handle: Callable[[Ticket], Awaitable[None]]
    ) -> Ticket:
        """Store a command, or warn that it isn't stored yet. Then start `handle`, once at most."""

    async def resume_abandoned(self) -> None:
        """Until cancelled, answer the stored commands that a crash or an outage left."""


class Commands(Protocol):
    """What a chat platform may ask of the core. It always goes by the latest configuration."""

    def intake(self, platform: str, start: StartTask, tell: TellLater) -> Intake: ...

    async def complete(
        self, actor: Actor, origin: Origin, verb: str, parameter: str, typed: str
    ) -> list[Choice]:
        """Return the choices for this parameter, among the things that the person may see."""

    async def inbox(self, actor: Actor) -> list[Message]:
        """Return a heading, and the cards that wait for this person's vote."""


class AgentCommands(Protocol):
    """What an agent's server may ask of the core."""

    async def carry_out(self, request: Request) -> Reply:
        """Carry the command out in full, even if the caller is cancelled."""

    async def wait_for(self, proposal: int, seconds: float) -> Mapping[str, Any]:
        """Return the proposal as JSON, once it has ended or the time is up.

        Access isn't checked.
        """

    def failure(self, error: Exception) -> Reply:
        """Return the answer for an error, in text that is safe to show."""
