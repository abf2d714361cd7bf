"""A report as a message, with a chart that needs no picture."""

import math
from collections.abc import Mapping
from datetime import date

from driftgate_core.messages import card
from driftgate_core.messages.message import (
    Attachment,
    Block,
    Message,
    bullets,
    code,
    first_of,
    line,
    strong,
    text,
    verbatim,
    when,
)
from driftgate_core.model.estate import Estate
from driftgate_core.model.report import Report
from driftgate_core.text import clip, duration, one_line

_MOST_BARS, _LONGEST_BAR = 14, 16
_MOST_LISTED = 10


def _chart(by_day: Mapping[date, int]) -> str:
    days = list(by_day)
    step = math.ceil(len(days) / _MOST_BARS)
    bars = {
        days[start]: sum(by_day[day] for day in days[start : start + step])
        for start in range(0, len(days), step)
    }
    most = max(bars.values())
    return "\n".join(
        f"{day:%d %b} {'█' * math.ceil(_LONGEST_BAR * found / most)}{' ' * bool(found)}{found:,}"
        for day, found in bars.items()
    )


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in counts.items() if number) or "none"


def report(made: Report, about: str, estate: Estate) -> Message:
    of_those = {"weakening security": made.weakening, "held back": made.held}
    also = f" Of those, {_tally(of_those)}." * any(of_those.values())
    fixed = (
        f" Median time to fix: {duration(made.time_to_fix)}."
        if made.time_to_fix is not None
        else ""
    )
    blocks: list[Block] = [
        text(strong("Open drift: "), f"{_tally(made.open_by_age)}.{also}"),
        text(strong("Fixes: "), f"{_tally(made.fixes)}.{fixed}"),
    ]
    if made.offenders:
        rows = [
            line(f"{it.target} ", code(clip(it.address, 80)), f" {it.times} times")
            for it in made.offenders
        ]
        blocks += [text(strong("Keeps drifting:")), bullets(first_of(rows, 5))]
    uses = [
        line(when(it.at), f" #{it.proposal} {it.target}, ", card.people([it.actor], estate))
        + line(f": {clip(it.reason, 120)}")
        for it in made.break_glass
    ]
    blocks.append(text(strong("Break-glass:"), "" if uses else " none."))
    blocks += [bullets(first_of(uses, _MOST_LISTED))] * bool(uses)
    if any(made.found_by_day.values()):
        blocks += [text(strong("Drift found:")), verbatim(_chart(made.found_by_day))]
    topic = f"{about}, last {duration(made.until - made.since)}"
    return Message(f"Report: {topic}", tuple(blocks), topic=topic)


def every_break_glass(made: Report) -> Attachment | None:
    """For when the message can't list them all."""
    lines = (
        one_line(f"{it.at:%F %R} UTC #{it.proposal} {it.target} {it.actor}: {it.reason}")
        for it in made.break_glass
    )
    many = len(made.break_glass) > _MOST_LISTED
    return Attachment("break-glass.txt", "\n".join(lines)) if many else None
