"""A program that asks for things, as `agent:NAME`."""

from dataclasses import dataclass

LONGEST_REASON = 500


@dataclass(frozen=True)
class Agent:
    proposes: bool = False
    # The actions and runbooks that run on its word alone, where they are routine.
    actions: frozenset[str] = frozenset()
    calls_per_minute: int = 60
    proposals_per_hour: int = 10
    # The accounts of the person it works for. Its requests are that person's.
    acts_for: tuple[str, ...] = ()


@dataclass(frozen=True)
class AgentRequest:
    """What an agent sends along with a command that would change something."""

    reason: str = ""
    # From the answer that showed it the plan.
    token: str = ""


@dataclass(frozen=True)
class AgentReason:
    """Why an agent says that a proposal is needed. Nothing has checked it."""

    agent: str
    reason: str
