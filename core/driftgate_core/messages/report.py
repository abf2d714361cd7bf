"""A report as a message, with a chart that needs no picture."""

import math
from collections.abc import Iterator, Mapping
from datetime import date, timedelta

from driftgate_core.messages import card
from driftgate_core.messages.message import (
    Attachment,
    Block,
    Line,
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
from driftgate_core.model import wording
from driftgate_core.model.edit import Via
from driftgate_core.model.estate import Estate
from driftgate_core.model.proposal import State
from driftgate_core.model.report import AlertSummary, Author, DriftByAuthor, Report
from driftgate_core.text import clip, count, duration, one_line, some

_MOST_BARS, _LONGEST_BAR = 14, 16
_MOST_LISTED = 10
_MOST_AUTHORS = 4
_WAYS: dict[str, str] = {Via.CLI: "CLI", Via.TOOL: "another tool"}


def _chart(by_day: Mapping[date, int]) -> str:
    days = list(by_day)
    step = math.ceil(len(days) / _MOST_BARS)
    bars = {
        days[start]: sum(by_day[day] for day in days[start : start + step])
        for start in range(0, len(days), step)
    }
    most = max(bars.values())
    lines = []
    for day, found in bars.items():
        bar = "█" * math.ceil(_LONGEST_BAR * found / most)
        lines.append(f"{day:%d %b} {bar} {found:,}" if found else f"{day:%d %b} 0")
    return "\n".join(lines)


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in counts.items() if number) or "none"


def _outcomes(by_state: Mapping[str, int]) -> str:
    return _tally({wording.state(State(state)): number for state, number in by_state.items()})


def _author(author: Author) -> Line:
    """Set a name that no source vouches for as code, so that it can't pass for a person's."""
    name = author.person or code(clip(one_line(author.name), 40))
    return line(name, f" {author.findings:,}")


def _authors(drift: DriftByAuthor) -> Line:
    shown, rest = drift.authors[:_MOST_AUTHORS], drift.authors[_MOST_AUTHORS:]
    others = {
        count(len(rest), "other"): sum(author.findings for author in rest),
        "several possible": drift.several,
        "unknown": drift.unknown,
    }
    unnamed = (line(f"{label} {number:,}") for label, number in others.items() if number)
    first, *more = (*map(_author, shown), *unnamed)
    return line(first, *(line(", ", each) for each in more))


def _origins(summary: Report) -> Iterator[Block]:
    """Yield who made the drift, how, and how soon it was found. Leave out what nothing tells."""
    if summary.by_author.authors or summary.by_author.several:
        yield text(strong("Drift by author: "), _authors(summary.by_author), ".")
    ways = {way: number for way, number in summary.by_via.items() if number}
    if ways.keys() - {Via.UNKNOWN}:
        listed = ", ".join(f"{_WAYS.get(way, way)} {number:,}" for way, number in ways.items())
        yield text(strong("Way in: "), f"{listed}.")
    if took := summary.time_to_detect:
        usual, worst = (duration(timedelta(seconds=each)) for each in (took.median, took.worst))
        found = count(sum(ways.values()), "finding")
        yield text(
            strong("Time to detect: "),
            f"median {usual}, worst {worst} (known for {took.findings:,} of {found}).",
        )


def _alerts(alerts: AlertSummary) -> Iterator[Block]:
    severities = f" ({_tally(alerts.by_severity)})" if alerts.by_severity else ""
    fired = f"{alerts.fired:,} fired{severities}" if alerts.fired else "none fired"
    still = f", {alerts.open:,} open now" if alerts.open else ""
    took = alerts.time_to_clear
    cleared = "" if took is None else f" Median time to clear: {duration(took)}."
    yield text(strong("Alerts: "), f"{fired}{still}.{cleared}")
    if alerts.noisiest:
        yield text(strong("Noisiest:"))
        yield bullets(
            line(
                code(clip(alert.name, 80)),
                f" {alert.times:,} times, on ",
                some([target or "no target" for target in alert.targets], 2),
            )
            for alert in alerts.noisiest
        )


def _runbooks(runbooks: Mapping[str, Mapping[str, int]]) -> Iterator[Block]:
    busiest = sorted(runbooks, key=lambda name: -sum(runbooks[name].values()))
    yield text(strong("Runbooks:"), "" if runbooks else " none ran.")
    if rows := [line(code(name), f" {_outcomes(runbooks[name])}") for name in busiest]:
        yield bullets(first_of(rows, _MOST_LISTED))


def report(summary: Report, about: str, estate: Estate) -> Message:
    of_those = {"weakening security": summary.weakening, "held back": summary.held}
    also = f" Of those, {_tally(of_those)}." if any(of_those.values()) else ""
    fixed = (
        f" Median time to fix: {duration(summary.time_to_fix)}."
        if summary.time_to_fix is not None
        else ""
    )
    blocks: list[Block] = [
        text(strong("Open drift: "), f"{_tally(summary.open_by_age)}.{also}"),
        text(strong("Fixes: "), f"{_outcomes(summary.fixes)}.{fixed}"),
        *_origins(summary),
    ]
    if summary.pruned_before:
        removed = f"Records from before {summary.pruned_before:%Y-%m-%d} have been removed"
        blocks.insert(0, text(strong("Incomplete: "), f"{removed}, so some counts are too low."))
    if summary.offenders:
        rows = [
            line(
                f"{offender.target} ", code(clip(offender.address, 80)), f" {offender.times} times"
            )
            for offender in summary.offenders
        ]
        blocks += [text(strong("Keeps drifting:")), bullets(first_of(rows, 5))]
    blocks += [*_alerts(summary.alerts), *_runbooks(summary.runbooks)]
    uses = [
        line(when(use.at), f" #{use.proposal} {use.target}, ", card.people([use.actor], estate))
        + line(f": {clip(use.reason, 120)}")
        for use in summary.break_glass
    ]
    blocks.append(text(strong("Break-glass:"), "" if uses else " none."))
    if uses:
        blocks.append(bullets(first_of(uses, _MOST_LISTED)))
    if any(summary.found_by_day.values()):
        blocks += [text(strong("Drift found:")), verbatim(_chart(summary.found_by_day))]
    topic = f"{about}, last {duration(summary.until - summary.since)}"
    return Message(f"Report: {topic}", tuple(blocks), topic=topic)


def every_break_glass(summary: Report) -> Attachment | None:
    """Return a file of every break-glass use, if the message can't list them all."""
    lines = (
        one_line(f"{use.at:%F %R} UTC #{use.proposal} {use.target} {use.actor}: {use.reason}")
        for use in summary.break_glass
    )
    many = len(summary.break_glass) > _MOST_LISTED
    return Attachment("break-glass.txt", "\n".join(lines)) if many else None
