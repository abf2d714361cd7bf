"""Runs one of Apprise's blocking sends, and finds out why it failed.

Apprise says only whether a send worked. So the calls that it makes to `requests` and `smtplib` are
watched, in the thread of an attempt and nowhere else.
"""

import asyncio
import smtplib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from functools import wraps
from typing import Any

import requests

from driftgate_adapters.sinks.failures import Failure, failure_of

# A service that answers a byte at a time never meets a socket's timeout.
_LONGEST_SECONDS = 60
_outcomes: ContextVar[list[object]] = ContextVar("outcomes")


def _watch(owner: type, method: str) -> None:
    original = getattr(owner, method)

    @wraps(original)
    def watched(*args: Any, **kwargs: Any) -> Any:
        outcomes = _outcomes.get([])
        try:
            result = original(*args, **kwargs)
        except Exception as error:
            outcomes.append(error)
            raise
        outcomes.append(result)
        return result

    setattr(owner, method, watched)


_watch(requests.Session, "send")
for _method in ("__init__", "starttls", "login", "sendmail"):
    _watch(smtplib.SMTP, _method)


async def attempt(send: Callable[[], bool]) -> Failure | None:
    """Call `send` in a thread, which never holds up the process's exit."""
    ended: Future[Failure | None] = Future()
    ended.set_running_or_notify_cancel()

    def run() -> None:
        outcomes: list[object] = []
        _outcomes.set(outcomes)
        try:
            sent = send()
        except Exception as error:
            outcomes.append(error)
            sent = False
        ended.set_result(None if sent else failure_of(outcomes))

    threading.Thread(target=run, name="sink", daemon=True).start()
    try:
        return await asyncio.wait_for(asyncio.wrap_future(ended), _LONGEST_SECONDS)
    except TimeoutError as error:
        return failure_of([error])
