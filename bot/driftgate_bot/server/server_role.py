"""A server's role: the part of the work that it does."""

from collections.abc import Iterable
from dataclasses import dataclass

from driftgate_bot.config.names import find_name
from driftgate_core.errors import Code, Refusal
from driftgate_core.model.estate import Estate
from driftgate_core.text import clip, some


@dataclass(frozen=True)
class ServerRole:
    # Whether it handles chat, webhooks and the polls for alerts.
    listens: bool = True
    # The environments whose tools it runs. None for all.
    environments: frozenset[str] | None = None

    def works_on(self, environment: str) -> bool:
        return self.environments is None or environment in self.environments


def choose(estate: Estate, chat_only: bool, worker_only: bool, typed: Iterable[str]) -> ServerRole:
    words = [word.strip() for each in typed for word in each.split(",")]
    if chat_only and (worker_only or words):
        other = "--worker-only" if worker_only else "--environment"
        raise Refusal(Code.USAGE, f"--chat-only runs no tools, so it can't go with {other}.")
    names = set()
    for word in words:
        if not (name := find_name(word, estate.environments)):
            known = some([*estate.environments], 20)
            raise Refusal(
                Code.USAGE, f"There is no environment “{clip(word, 80)}”. Choose from {known}."
            )
        names.add(name)
    return ServerRole(not worker_only, frozenset(names) if chat_only or names else None)
