"""A diagnosis, for a phone: the cause, what changed, what to do, and then the evidence."""

from collections.abc import Iterator, Sequence

from driftgate_core.messages import plan_text
from driftgate_core.messages.message import (
    Block,
    Button,
    Line,
    Message,
    Tone,
    ago,
    code,
    footnote,
    line,
    section,
    strong,
    text,
    verbatim,
)
from driftgate_core.model.diagnosis import Diagnosis, LogTail, RecentChange, RecentEvent, Verdict
from driftgate_core.model.target import Target
from driftgate_core.text import clip, count, some

_MOST_DIFFS, _MOST_LINES = 4, 4
_HEADINGS = {
    Verdict.STARTING: "Not ready yet",
    Verdict.IDLE: "Nothing running",
    Verdict.HEALTHY: "Healthy",
    Verdict.UNKNOWN: "Health unknown",
}
_TONES = {Verdict.UNHEALTHY: Tone.DANGER, Verdict.HEALTHY: Tone.GOOD, Verdict.IDLE: Tone.INFO}


def first_lines(found: Diagnosis) -> tuple[str, ...]:
    """Return what a card says of it. Cards are stored and public, so it has nothing of the log."""
    if found.verdict is not Verdict.UNHEALTHY:
        return ()
    lines = [clip(found.cause, 250)]
    for change in found.changes[:1]:
        paths = list(dict.fromkeys(diff.path for diff in change.diffs))
        lines.append(
            f"{change.summary}, changing {some(paths, 2)}." if paths else f"{change.summary}."
        )
    return tuple(lines)


def _change(change: RecentChange) -> Line:
    return line(
        change.summary,
        line(", ", ago(change.at)) if change.at else (),
        line(", by ", code(change.by)) if change.by else (),
    )


def _changes(changes: Sequence[RecentChange], known: Sequence[Line]) -> Iterator[Block]:
    yield from section("What changed", [*map(_change, changes), *known], 2 * _MOST_LINES)
    if diffs := [diff for change in changes for diff in change.diffs]:
        yield verbatim(plan_text.first_diffs(diffs, _MOST_DIFFS))


def _event(event: RecentEvent) -> Line:
    return line(
        strong(event.reason),
        f" ×{event.times:,}" if event.times > 1 else "",
        line(", ", ago(event.at)) if event.at else (),
        f": {clip(event.message, 160)}",
    )


def _log(log: LogTail) -> Iterator[Block]:
    which = "before its last restart" if log.previous else "in its latest run"
    heading = line(strong("Log"), f" of {log.container} {which}, in ", code(log.pod))
    yield text(heading, "" if log.lines else ": it is empty.")
    if log.lines:
        yield verbatim("\n".join(log.lines))


def _state(found: Diagnosis) -> Iterator[Block]:
    last, parts = found.last_exit, line(found.condition)
    if last:
        parts += line(
            f" Last exit: code {last.code}",
            f" ({last.reason})" if last.reason else "",
            line(", ", ago(last.at)) if last.at else (),
            f", after {count(last.restarts, 'restart')}." if last.restarts else ".",
        )
    if parts:
        yield text(strong("Now:"), " " if found.condition else "", parts)


def message(
    found: Diagnosis,
    target: Target,
    known: Sequence[Line],
    next_step: Line,
    notes: Sequence[Line],
    buttons: Sequence[Button],
) -> Message:
    """`known` has driftgate's own runs and the open drift that bear on it."""
    heading = found.problem.capitalize() or _HEADINGS[found.verdict]
    about = f"{clip(found.about, 80)} on {target.where}" if found.about else target.where
    # An event that the cause quotes would only fill the screen.
    events = [each for each in found.events if each.message.rstrip(".") not in found.cause]
    blocks = (
        text(strong("Cause: ") if found.problem else "", found.cause),
        *_state(found),
        *_changes(found.changes, known),
        *([text(strong("Next: "), next_step)] if next_step else []),
        *(_log(found.log) if found.log else ()),
        *section("Events", list(map(_event, events)), _MOST_LINES),
        *section("Not seen", list(map(line, found.gaps)), 2 * _MOST_LINES),
        *map(footnote, notes),
    )
    tone = _TONES.get(found.verdict, Tone.ATTENTION)
    return Message(f"{heading}: {about}", blocks, tone, tuple(buttons), topic=about)
