"""Turning what a policy's command printed into a few messages that are safe to show."""

import json
import re
from collections.abc import Iterable, Sequence

from driftgate_core.redaction import Redactor
from driftgate_core.text import clip, count, printable

MOST_MESSAGES, LONGEST_MESSAGE = 20, 500
NO_TESTS = "conftest ran no tests. Check its --policy and --namespace."
_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
# conftest's line is its level, the file (a dash or nothing, for standard input) and the namespace.
_CONFTEST_LINE = re.compile(r"(FAIL|WARN|EXCP) -(?: -| )? - (?:\S+ - )?(.*)")
_CONFTEST_SUMMARY = re.compile(r"(\d+) tests?, \d+ passed, \d+ warnings?, \d+ failures?, .*")
_CONFTEST_BROKEN = "Error: running test:"


def is_broken(stderr: str) -> bool:
    """Whether conftest couldn't load its rules or its input. It exits with 1 for that too."""
    return stderr.startswith(_CONFTEST_BROKEN)


def messages(stdout: str, stderr: str, redactor: Redactor, *, passed: bool) -> list[str]:
    """Return the messages, failures first. Of a command that passed, only warnings are kept."""
    if levels := _from_json(stdout):
        failures, warnings = (
            _in_order(_lines(message, redactor) for message in level) for level in levels
        )
    else:
        failures, warnings = _from_text(_lines(stdout, redactor))
    if passed:
        return warnings
    return [*failures, *_lines(stderr, redactor), *(f"Warning: {each}" for each in warnings)]


def bounded(found: Sequence[str]) -> tuple[str, ...]:
    distinct = [clip(message, LONGEST_MESSAGE) for message in dict.fromkeys(found) if message]
    if len(distinct) > MOST_MESSAGES:
        left_out = len(distinct) - MOST_MESSAGES + 1
        distinct[MOST_MESSAGES - 1 :] = [f"… and {count(left_out, 'more message')}"]
    return tuple(distinct)


def _lines(output: str, redactor: Redactor) -> list[str]:
    """Redact the whole before it is split or cut, so that no part of a secret is left."""
    redacted = redactor.lines(_COLOUR.sub("", output), short_words=True)
    return [printable(" ".join(line.split())) for line in redacted if line.strip()]


def _from_json(stdout: str) -> tuple[list[str], list[str]] | None:
    """Return the failures and warnings of `conftest --output json`, if that is what this is."""
    try:
        results = json.loads(stdout)
        if not (results and all("namespace" in result for result in results)):
            return None
        failures, warnings = (
            [str(each["msg"]) for result in results for each in result.get(level) or ()]
            for level in ("failures", "warnings")
        )
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None
    return failures, warnings


def _from_text(lines: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the failures and warnings. A line that isn't conftest's is a failure's message."""
    levels: dict[str, list[list[str]]] = {"FAIL": [], "WARN": [], "EXCP": []}
    plain: list[str] = []
    # Where the next line goes. One of conftest's messages may have several.
    current = plain
    for line in lines:
        if summary := _CONFTEST_SUMMARY.fullmatch(line):
            current = plain
            if summary[1] == "0":
                levels["WARN"].append([NO_TESTS])
        elif found := _CONFTEST_LINE.fullmatch(line):
            levels[found[1]].append(current := [found[2]])
        else:
            current.append(line)
    failures, warnings = (_in_order(levels[level]) for level in ("FAIL", "WARN"))
    return [*failures, *plain], warnings


def _in_order(found: Iterable[Sequence[str]]) -> list[str]:
    """Join each message's lines, and sort them: conftest's order differs from run to run."""
    return sorted(" ".join(lines) for lines in found)
