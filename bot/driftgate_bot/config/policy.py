"""The tables for recurring freezes, scheduled reports, agents and autonomy."""

import re
from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StrictBool, StrictInt, model_validator

from driftgate_adapters.settings import Name, OneOrMore, Table, Text, Zone, check_cron
from driftgate_core.model.agent import Agent
from driftgate_core.model.calendar import Window
from driftgate_core.model.estate import ReportSchedule

_DAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september",
    "october", "november", "december",
)  # fmt: skip
_FORMS = 'write a time such as "22:00", "Fri 17:00" or "Dec 20 00:00"'


def _number(word: str, names: tuple[str, ...]) -> int:
    for number, name in enumerate(names):
        if len(word) >= 3 and name.startswith(word):
            return number
    raise ValueError(_FORMS)


def _cron(text: str) -> str:
    found = re.fullmatch(r"(?:([a-z]+)\s+(?:(\d\d?)\s+)?)?(\d\d?):(\d\d)", text.lower())
    if not found:
        raise ValueError(_FORMS)
    word, day, hour, minute = found.groups()
    date = "* * *"
    if word:
        date = f"{day} {_number(word, _MONTHS) + 1} *" if day else f"* * {_number(word, _DAYS)}"
    try:
        return check_cron(f"{int(minute)} {int(hour)} {date}")
    except ValueError:
        raise ValueError(_FORMS) from None


class WindowTable(Table):
    opens: Annotated[str, AfterValidator(_cron), Field(alias="from")]
    to: Annotated[str, AfterValidator(_cron)]
    timezone: Zone = "UTC"
    reason: Text | None = None

    @model_validator(mode="after")
    def _same_form(self) -> Self:
        opens, closes = ([part == "*" for part in cron.split()] for cron in (self.opens, self.to))
        if opens != closes or self.opens == self.to:
            raise ValueError("from and to must differ, and both name a weekday, a date or neither")
        return self

    @property
    def window(self) -> Window:
        return Window(self.opens, self.to, self.timezone, self.reason or "")


_Names = Annotated[tuple[Name, ...], OneOrMore]
_Count = Annotated[StrictInt, Field(ge=1)]


class ReportScheduleTable(Table):
    # A time of day, or of the week.
    at: Annotated[str, AfterValidator(_cron)]
    timezone: Zone = "UTC"

    @model_validator(mode="after")
    def _daily_or_weekly(self) -> Self:
        if self.at.split()[2] != "*":
            raise ValueError('write a time such as "09:00" for daily, or "Mon 09:00" for weekly')
        return self

    @property
    def schedule(self) -> ReportSchedule:
        return ReportSchedule(
            self.at, self.timezone, timedelta(days=1 if self.at.endswith("*") else 7)
        )


class AgentTable(Table):
    environments: Annotated[_Names, Field(min_length=1)]
    propose: StrictBool = False
    actions: _Names = ()
    acts_for: Name | None = None
    calls_per_minute: _Count = Agent.calls_per_minute
    proposals_per_hour: _Count = Agent.proposals_per_hour

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.actions and not self.propose:
            raise ValueError("actions needs propose = true")
        return self


class AutonomyTable(Table):
    actions: _Names = ()
    runbooks: _Names = ()
    targets: _Names = ()
    after_verified: Annotated[StrictInt, Field(ge=0)] = 3
    per_hour: _Count = 5
    quiet_hours: tuple[WindowTable, ...] = ()
    max_objects: _Count = 5
    max_targets: _Count = 2
    max_repeats: _Count = 3
