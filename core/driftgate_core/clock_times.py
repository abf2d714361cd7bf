"""A time of day, as people type it: `22:00`, `22:00:30`, `10pm` or `10:30 pm`."""

import re
from datetime import time

# For lower-case text. A bare hour isn't a time, since it could be a number or a duration.
PATTERN = (
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d+)?)?|(?= ?[ap]m))"
    r"(?: ?(?P<half>[ap]m))?"
)
_TIME = re.compile(PATTERN, re.A)


def is_time(typed: str) -> bool:
    """Whether it is written like a time, even an impossible one such as `25:00`."""
    return bool(_TIME.fullmatch(typed))


def read(typed: str) -> time:
    """Return the time, or raise ValueError."""
    if not (found := _TIME.fullmatch(typed)):
        raise ValueError("not a time of day")
    hour = int(found["hour"])
    if found["half"]:
        if hour not in range(1, 13):
            raise ValueError("not an hour of a 12-hour clock")
        hour = hour % 12 + (12 if found["half"] == "pm" else 0)
    return time(hour, int(found["minute"] or 0), int(found["second"] or 0))
