"""Logging to standard error, with no secret in it."""

import logging
import sys
import traceback
from collections.abc import Iterable, MutableMapping
from functools import cached_property
from typing import Any

from driftgate_core.redaction import Redactor

_Event = MutableMapping[str, Any]


def _frames_only(_logger: object, _method: str, event: _Event) -> _Event:
    """Keep only an exception's type and traceback, because its text can quote a plan."""
    if isinstance(failure := event.pop("exc_info", None), tuple) and failure[0]:
        event["exception"] = "".join(traceback.format_tb(failure[2])) + failure[0].__name__
    return event


class _Formatter(logging.Formatter):
    def __init__(self, secrets: Iterable[str], as_json: bool) -> None:
        super().__init__()
        self._redactor, self._as_json = Redactor(secrets), as_json

    def _redact(self, _logger: object, _method: str, event: _Event) -> _Event:
        return {**event, "event": self._redactor.text(str(event["event"]))}

    @cached_property
    def _inner(self) -> logging.Formatter:
        """The real formatter, built on first use: structlog is slow to import."""
        from structlog import contextvars, dev, processors, stdlib

        # In text, the message itself names the proposal and target.
        about: Any = (contextvars.merge_contextvars, stdlib.ExtraAdder(["proposal", "target"]))
        text = dev.ConsoleRenderer(colors=sys.stderr.isatty(), pad_event_to=0)
        return stdlib.ProcessorFormatter(
            foreign_pre_chain=[
                stdlib.add_log_level,
                processors.TimeStamper(fmt="%Y-%m-%dT%H:%M:%SZ"),
                *(about if self._as_json else ()),
                _frames_only,
                self._redact,
            ],
            processor=processors.JSONRenderer() if self._as_json else text,
        )

    def format(self, record: logging.LogRecord) -> str:
        return self._inner.format(record)


def configure(secrets: Iterable[str], form: str = "text", serving: bool = False) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(secrets, as_json=form == "json"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for package in ("driftgate_core", "driftgate_adapters", "driftgate_bot"):
        logging.getLogger(package).setLevel(logging.INFO if serving else logging.ERROR)
    # Someone at a shell must know why a command hangs.
    logging.getLogger("driftgate_adapters.store.waiting").setLevel(logging.WARNING)
    # Bolt warns at every start that it was given both a client and a way to authorize.
    logging.getLogger("slack").setLevel(logging.ERROR)
