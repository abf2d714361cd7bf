"""The keys that say who is notified of an incident."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Annotated

from pydantic import AfterValidator, Field

from driftgate_adapters.settings import Duration, OneOrMore, Table
from driftgate_bot.config.errors import ConfigError
from driftgate_bot.config.names import require_name
from driftgate_bot.config.platforms import ID_FORMS, Person, qualified
from driftgate_bot.config.sinks import SINK_FORMS
from driftgate_core.model.actor import chat_platform_of, is_sink, platform_of

_CHAT_FORMS = {prefix: form for prefix, form in ID_FORMS.items() if prefix != "cli"}
# Each may also be a name under [people].
Pinged = Annotated[
    str, AfterValidator(lambda text: qualified(text, _CHAT_FORMS) if ":" in text else text)
]
_Recipient = Annotated[
    str,
    AfterValidator(lambda text: qualified(text, _CHAT_FORMS | SINK_FORMS) if ":" in text else text),
]


class EscalationTable(Table):
    # Counted from when the incident began.
    after: Duration
    to: Annotated[tuple[_Recipient, ...], OneOrMore, Field(min_length=1)]


def in_order(steps: tuple[EscalationTable, ...]) -> tuple[EscalationTable, ...]:
    if any(later.after < earlier.after for earlier, later in pairwise(steps)):
        raise ValueError(
            "each “after” counts from the incident's start, so list the shortest first"
        )
    return steps


def recipients(key: str, entries: Iterable[str], people: Mapping[str, Person]) -> tuple[str, ...]:
    """Return the entries, with each person replaced by their chat accounts."""
    found = []
    for entry in entries:
        if ":" in entry:
            found.append(entry)
            continue
        name = require_name(key, entry, people, "person")
        accounts = [each for each in people[name].accounts if platform_of(each) in _CHAT_FORMS]
        if not accounts:
            raise ConfigError(key, f"{name} has no Slack or Discord account under [people].")
        found += accounts
    return tuple(dict.fromkeys(found))


def require_reachable(key: str, to: Iterable[str], channels: Iterable[str]) -> None:
    """Refuse a step that would wake nobody. People are mentioned in the environment's channels."""
    names = list(to)
    if not any(map(is_sink, names)) and {*map(platform_of, channels)}.isdisjoint(
        map(chat_platform_of, names)
    ):
        platform = chat_platform_of(names[0])
        raise ConfigError(
            key, f"{names[0]} can't be mentioned, as the environment has no “{platform}:” channel."
        )
