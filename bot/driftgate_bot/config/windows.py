"""Reading a maintenance window such as `Tue 02:00-04:00 Europe/Lisbon`."""

import re
from datetime import time, timedelta
from typing import Annotated

from pydantic import AfterValidator, TypeAdapter, ValidationError

from driftgate_adapters.settings import Zone
from driftgate_core.model.maintenance import MaintenanceWindow, weekday

_FORMS = (
    'write a window such as "Tue 02:00-04:00 Europe/Lisbon", "Mon-Fri 22:00-02:00", '
    '"Sat,Sun 00:00-24:00" or "Fri 22:00-Mon 06:00"'
)
_CLOCK = r"((?:[01]?\d|2[0-3]):[0-5]\d|24:00)"
_WINDOW = re.compile(rf"(?:([a-z,-]+) )?{_CLOCK}-(?:([a-z]+) )?{_CLOCK}(?: (\S+))?", re.I)
_DAY, _WEEK = timedelta(days=1), 7


def _day(word: str) -> int:
    if (number := weekday(word)) is None:
        raise ValueError(f"“{word}” isn't a day; {_FORMS}")
    return number


def _days(text: str) -> frozenset[int]:
    days = set[int]()
    for part in text.split(","):
        start, _, end = part.partition("-")
        first, last = _day(start), _day(end or start)
        days |= {(first + step) % _WEEK for step in range((last - first) % _WEEK + 1)}
    return frozenset(days)


def _since_midnight(clock: str) -> timedelta:
    hours, minutes = map(int, clock.split(":"))
    return timedelta(hours=hours, minutes=minutes)


def read_window(text: str) -> MaintenanceWindow:
    tidy = re.sub(r" ?([,-]) ?", r"\1", " ".join(text.replace("–", "-").split()))
    found = _WINDOW.fullmatch(tidy)
    if not found or found[2] == "24:00":
        raise ValueError(_FORMS)
    days, opens = _days(found[1] or "mon-sun"), _since_midnight(found[2])
    length = _since_midnight(found[4]) - opens
    if found[3] and len(days) > 1:
        raise ValueError(f"a window that ends on a named day must start on one day; {_FORMS}")
    if found[3]:
        length = (length + _DAY * (_day(found[3]) - min(days))) % (_DAY * _WEEK)
    elif length < timedelta(0):
        length += _DAY
    if not length:
        raise ValueError("a window must end at another time than it starts")
    try:
        zone = TypeAdapter(Zone).validate_python(found[5] or "UTC")
    except ValidationError:
        raise ValueError(f'“{found[5]}” isn\'t a time zone such as "Europe/Lisbon"') from None
    return MaintenanceWindow(days, time(*divmod(opens.seconds // 60, 60)), length, zone)


def _checked(text: str) -> str:
    read_window(text)
    return text


WindowText = Annotated[str, AfterValidator(_checked)]
