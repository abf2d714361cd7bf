"""Which backup someone means, and the list that they choose from."""

from collections.abc import Sequence

from driftgate_adapters.backends.service.backup_store import Dump
from driftgate_core.errors import BackendError
from driftgate_core.ports.backend import Choices
from driftgate_core.text import clip

_MAX_LISTED = 20
_HOW = "Choose with backup=NAME, or its start:"


def choices(dumps: Sequence[Dump]) -> list[str]:
    lines = [f"{dump.name}: {dump.age} old, {dump.proof}" for dump in dumps[:_MAX_LISTED]]
    if older := dumps[_MAX_LISTED:]:
        lines.append(f"… and {len(older):,} more, back to {older[-1].name}. A date lists its own.")
    return lines


def _plain(name: str) -> str:
    """Return a name without its punctuation, so that 2026-03-01 finds 20260301."""
    return "".join(filter(str.isalnum, name.removesuffix(".dump").removesuffix(".json")))


def choose(dumps: Sequence[Dump], typed: str | None, default: Dump | None) -> Dump:
    """Return the one dump whose name or hash starts with what was typed."""
    if not dumps:
        raise BackendError("There is no backup. Run backup first.")

    def listed(problem: str, among: Sequence[Dump]) -> str:
        return "\n".join([f"{problem} {_HOW}", *choices(among)])

    if typed == "list":
        heading = f"These are the backups, named in UTC. {_HOW}"
        raise Choices(heading, choices(dumps), [dump.name for dump in dumps])
    if typed is None:
        if default is None:
            raise BackendError(listed("No regular backup is proven.", dumps))
        return default
    start = _plain(typed)
    matches = [dump for dump in dumps if _plain(dump.name) == start] or [
        dump
        for dump in dumps
        if start and (_plain(dump.name).startswith(start) or dump.sha256.startswith(start))
    ]
    if not matches:
        raise BackendError(listed(f"No backup starts with “{clip(typed, 60)}”.", dumps))
    if len(matches) > 1:
        raise BackendError(listed(f"Several backups start with “{typed}”.", matches))
    return matches[0]
