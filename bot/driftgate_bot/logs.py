"""Logging to standard error, with no secret in it."""

import logging
import sys
import traceback
from collections.abc import Iterable

import structlog
from structlog.typing import EventDict, Processor

from driftgate_core.redaction import Redactor


def _frames_only(_logger: object, _method: str, event: EventDict) -> EventDict:
    """An unexpected exception's text can quote a plan, so only its type and place are kept."""
    if isinstance(failure := event.pop("exc_info", None), tuple) and failure[0]:
        event["exception"] = "".join(traceback.format_tb(failure[2])) + failure[0].__name__
    return event


def configure(secrets: Iterable[str], form: str = "text", serving: bool = False) -> None:
    redactor = Redactor(secrets)

    def redact(_logger: object, _method: str, event: EventDict) -> EventDict:
        return {**event, "event": redactor.text(str(event["event"]))}

    # In text, the message itself names the proposal and target.
    about: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.ExtraAdder(["proposal", "target"]),
    ]
    text = structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), pad_event_to=0)
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[
                structlog.stdlib.add_log_level,
                structlog.processors.TimeStamper(fmt="%Y-%m-%dT%H:%M:%SZ"),
                *(about if form == "json" else ()),
                _frames_only,
                redact,
            ],
            processor=structlog.processors.JSONRenderer() if form == "json" else text,
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for package in ("driftgate_core", "driftgate_adapters", "driftgate_bot"):
        logging.getLogger(package).setLevel(logging.INFO if serving else logging.ERROR)
    # Bolt warns at every start that it was given both a client and a way to authorize.
    logging.getLogger("slack").setLevel(logging.ERROR)
