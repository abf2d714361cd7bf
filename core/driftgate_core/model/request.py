"""A command to carry out, from chat, the command line or an agent."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from driftgate_core.model.actor import Actor, Origin
from driftgate_core.model.agent import AgentRequest


@dataclass
class Progress:
    """How far a command with several IDs has got. The first that is left is being carried out."""

    left: list[str] = field(default_factory=list)
    done: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)

    def advance(self, *, accepted: bool) -> None:
        (self.done if accepted else self.refused).append(self.left.pop(0))

    def summary(self) -> str:
        groups = {"Done": self.done, "Refused": self.refused, "Not begun, so send again": self.left}
        return " ".join(f"{name}: {', '.join(ids)}." for name, ids in groups.items() if ids)


@dataclass(frozen=True)
class Request:
    actor: Actor
    origin: Origin
    # A line as typed, or the words a shell has already split.
    command: str | tuple[str, ...]
    # What a form's fields were filled with.
    answers: Mapping[str, str] = field(default_factory=dict)
    # It came from a button, so a form can be opened in reply.
    clicked: bool = False
    # It counts towards `commands_per_minute`, as those from chat do.
    rate_limited: bool = False
    # None lists everything.
    page_size: int | None = 15
    # Chat reads only the answer's message, so a list needn't load whole plans for its JSON.
    wants_json: bool = True
    # Tells the person that slow work has begun.
    on_wait: Callable[[str], Awaitable[None]] | None = None
    # The message didn't start with the bot's name, so it may only be talking about a command.
    mid_sentence: bool = False
    # The answer may be posted where a whole channel reads it.
    public: bool = False
    # Arguments that a program has told apart already. The command is then the verb alone.
    given: Mapping[str, Sequence[str]] | None = None
    agent_request: AgentRequest | None = None
    progress: Progress = field(default_factory=Progress, compare=False)
