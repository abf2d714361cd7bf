"""Checks the sinks that other tables name."""

from collections.abc import Collection, Iterable

from driftgate_bot.config.errors import ConfigError
from driftgate_bot.config.names import find_name
from driftgate_core.model.actor import SINK, is_sink
from driftgate_core.text import suggestion

# For `qualified`, beside the forms of channels or accounts.
SINK_FORMS = {SINK: (r"\S+", "the name of a table under [sinks]")}


def with_known_sinks(key: str, entries: Iterable[str], sinks: Collection[str]) -> tuple[str, ...]:
    """Return the entries once each, with every `sink:NAME` spelled as its table is."""

    def checked(entry: str) -> str:
        if not is_sink(entry):
            return entry
        word = entry.partition(":")[2]
        if name := find_name(word, sinks):
            return f"{SINK}:{name}"
        advice = suggestion(word, sinks) or " Add it, with url_from."
        raise ConfigError(key, f"there is no [sinks.{word}].{advice}")

    return tuple(dict.fromkeys(map(checked, entries)))
