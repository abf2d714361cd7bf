"""The lines that `plan -json` and `apply -json` print."""

import json
import re
from collections import deque
from collections.abc import Callable

from driftgate_adapters import nesting
from driftgate_adapters.backends._shared.shapes import first_mismatch
from driftgate_adapters.backends.terraform import shape
from driftgate_adapters.backends.terraform.document import Json
from driftgate_core.model.proposal import Step

OnStep = Callable[[str, Step], None]
_STEPS = {"apply_start": Step.STARTED, "apply_complete": Step.DONE, "apply_errored": Step.FAILED}
_QUIET = {"version", "planned_change", "resource_drift", "outputs", "apply_progress", "diagnostic"}
_OWN_EVENTS = {*_STEPS, *_QUIET, "change_summary"}
_KEPT_LINES = 5000
_UNTARGETED_MOVES = "Moved resource instances excluded by targeting"
_NEEDS_INIT = re.compile(
    r"\b(tofu|terraform) init\b|initialization required|reinitializ|plugins are not installed", re.I
)


def _event(line: str) -> Json:
    """Parse a line as an event.

    Any other line becomes a bare message, which may not be the tool's own.
    """
    try:
        event = nesting.load_json(line, "A line of output")
    except nesting.TooDeep as error:
        return {"@message": str(error)}
    except ValueError:
        event = None
    if not isinstance(event, dict):
        return {"@message": line}
    return {"@message": event.get("@message", "")} if first_mismatch(shape.EVENT, event) else event


class Transcript:
    """The output of one run, not yet redacted."""

    def __init__(self, on_step: OnStep | None = None) -> None:
        self.on_step = on_step
        self._errors: list[Json] = []
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._count = 0
        self._suppressed = False
        # Whether it has output from a provisioner or provider, and not only the tool's own.
        self.quotes_others = False
        self.refreshed: set[str] = set()

    def feed(self, line: str) -> None:
        """Record one line. It never raises, since that would interrupt the apply."""
        event = _event(line)
        kind, hook = event.get("type"), event.get("hook") or {}
        if kind == "diagnostic" and event.get("diagnostic", {}).get("severity") == "error":
            self._errors.append(event["diagnostic"])
            self.quotes_others = True
        if kind == "refresh_complete" and "resource" in hook:
            self.refreshed.add(hook["resource"]["addr"])
        # A read that finds nothing completes too.
        if (
            kind == "resource_drift"
            and (change := event.get("change", {})).get("action") == "delete"
        ):
            self.refreshed.discard(change.get("resource", {}).get("addr"))
        if "output suppressed" in str(hook.get("output")):
            self._suppressed = True
        self.quotes_others |= kind not in _OWN_EVENTS
        if kind in _STEPS and self.on_step and "resource" in hook and hook.get("action") != "read":
            self.on_step(hook["resource"]["addr"], _STEPS[kind])
        if kind not in _QUIET:
            # An ID is often a hash of the resource's content, which may be a secret.
            self._lines.append(str(event.get("@message", "")).partition(" [id=")[0])
            self._count += 1

    def said(self) -> str:
        dropped = self._count - len(self._lines)
        notice = [f"({dropped:,} earlier lines left out)"] if dropped else []
        return "\n".join([*notice, *self._lines])

    def errors(self, *, details: bool = True) -> str:
        """Return the errors, without the snippets of code and values that the tool would add."""
        texts = []
        for error in self._errors:
            span = error.get("range")
            line = span and f"{span['filename']} line {span['start']['line']}"
            location = ", ".join(filter(None, [error.get("address"), line]))
            heading = error["summary"] + (f" ({location})" if location else "")
            detail = error.get("detail", "").strip() if details else ""
            # The tool hides a provisioner that uses a secret, and then quotes it in the error.
            if self._suppressed and "provisioner" in error["summary"]:
                detail = "Its command and output are withheld, because they hold a secret."
            texts.append("\n".join(filter(None, [heading, detail])))
        return "\n\n".join(texts)

    def errors_about(self, address: str, file: str) -> str:
        """Return the summaries of the errors that name this resource or file."""
        summaries = (
            error["summary"]
            for error in self._errors
            if address == error.get("address") or file == (error.get("range") or {}).get("filename")
        )
        return "; ".join(dict.fromkeys(summaries))

    def missing_targets(self) -> list[str]:
        """Return the `-target` flags that the tool asks for, as their resources wait to move."""
        details = (
            each.get("detail", "") for each in self._errors if each["summary"] == _UNTARGETED_MOVES
        )
        quoted = re.findall(r'^\s*-target=(".*")$', "\n".join(details), re.M)
        return [f"-target={_unquoted(address)}" for address in quoted]

    def needs_init(self, stderr: str) -> bool:
        return _NEEDS_INIT.search(f"{self.errors()}\n{self.said()}\n{stderr}") is not None


def _unquoted(text: str) -> str:
    try:
        return str(json.loads(text))
    except ValueError:
        return text[1:-1]


def state_lock_message(output: str) -> str | None:
    """Return our message if the output says that the state is locked.

    The tool's own message advises bypassing the lock.
    """
    if "Error acquiring the state lock" not in output:
        return None
    info = dict(re.findall(r"^[ \t]*(Who|Created|Operation|ID):[ \t]*(\S.*)$", output, re.M))
    cause = re.search(r"Error message: (.*)", output)
    holder = "; ".join(f"{key}: {value}" for key, value in info.items()) or (cause and cause[1])
    return (
        "The state is locked, and driftgate never forces a lock. Try again when it is released."
        + (f"\n{holder}" if holder else "")
    )
