"""The warnings that a cluster has recorded about its objects."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from driftgate_adapters.backends.kubernetes.objects import Json, dig, parse_time
from driftgate_core.model.diagnosis import RecentEvent

_MOST = 4
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


def _last_seen(event: Json) -> datetime | None:
    """Return when it last happened. Each of the two APIs for events fills in its own fields."""
    series = dig(event, "series", "lastObservedTime")
    return parse_time(series or event.get("lastTimestamp") or event.get("eventTime"))


def warnings_among(events: Iterable[Json]) -> list[Json]:
    """Return the warnings, newest first."""
    warnings = [event for event in events if event.get("type") == "Warning"]
    return sorted(warnings, key=lambda event: _last_seen(event) or _LONG_AGO, reverse=True)


def about(events: Sequence[Json], items: Iterable[Json]) -> list[Json]:
    """Return the events of these very objects, and not of earlier ones with the same names."""
    uids = {item["metadata"]["uid"] for item in items}
    return [event for event in events if dig(event, "involvedObject", "uid") in uids]


def latest(
    events: Sequence[Json], reason: str, start: str | tuple[str, ...] = "", container: str = ""
) -> str:
    """Return the message of the newest event that fits, or nothing."""
    for event in events:
        part, message = dig(event, "involvedObject", "fieldPath"), str(event.get("message", ""))
        of_another = container and part and not part.endswith(f"{{{container}}}")
        if event.get("reason") == reason and message.startswith(start) and not of_another:
            return message
    return ""


def summary(events: Sequence[Json]) -> list[RecentEvent]:
    """Return the newest few, with repeats counted together."""
    groups: dict[tuple[str, str], list[Json]] = {}
    for event in events:
        groups.setdefault((event.get("reason", ""), event.get("message", "")), []).append(event)
    return [
        RecentEvent(
            reason,
            message,
            _last_seen(group[0]),
            sum(dig(event, "series", "count") or event.get("count") or 1 for event in group),
        )
        for (reason, message), group in list(groups.items())[:_MOST]
    ]
