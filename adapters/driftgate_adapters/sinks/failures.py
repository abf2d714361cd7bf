"""Why a send failed. The reasons quote no answer or error, since those may repeat the URL."""

import re
import smtplib
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

import requests

_LONGEST_RETRY_AFTER = 600
# PagerDuty answers a wrong key with 400 and Opsgenie with 422, as they do a wrong message.
_BLAMES_KEY = re.compile(rb"(?i)routing.key|api.?key|key format")


class Cause(IntEnum):
    """Where recipients fail in different ways, the lowest counts."""

    OUTAGE = 0
    URL = 1
    MESSAGE = 2


@dataclass(frozen=True)
class Failure:
    cause: Cause
    # It follows the service's name in a sentence.
    reason: str
    retry_after: float | None = None
    # Some of an e-mail's recipients did get it.
    partly_sent: bool = False


def failure_of(outcomes: Iterable[object]) -> Failure:
    """Return the failure, given what each call on the network returned or raised."""
    unexplained = Failure(Cause.URL, "didn't take the message, and Apprise gave no reason")
    failures = filter(None, map(_failure, outcomes))
    return min(failures, key=lambda failure: failure.cause, default=unexplained)


def _failure(outcome: object) -> Failure | None:
    match outcome:
        case requests.Response():
            return _of_response(outcome)
        case smtplib.SMTPRecipientsRefused():
            return _of_recipients(outcome.recipients.values(), partly_sent=False)
        # What `sendmail` returns: the recipients that were refused, when others weren't.
        case dict() if outcome:
            return _of_recipients(outcome.values(), partly_sent=True)
        case smtplib.SMTPResponseException():
            return _of_smtp_reply(outcome)
        case smtplib.SMTPNotSupportedError():
            return Failure(Cause.URL, "doesn't offer the encryption or login that was asked for")
        case requests.exceptions.SSLError() | ssl.SSLError():
            return Failure(Cause.URL, "has no TLS certificate that this machine trusts")
        case requests.Timeout() | TimeoutError():
            return Failure(Cause.OUTAGE, "didn't answer in time")
        case OSError():
            return Failure(Cause.OUTAGE, "couldn't be reached")
        case Exception():
            return Failure(Cause.MESSAGE, f"couldn't be sent it ({type(outcome).__name__})")
    return None


def _of_response(response: requests.Response) -> Failure | None:
    status = response.status_code
    if status < 300:
        return None
    reason = f"answered HTTP {status}"
    if status in (408, 429) or status >= 500:
        asked = response.headers.get("Retry-After", "")
        wait = min(float(asked), _LONGEST_RETRY_AFTER) if asked.isdecimal() else None
        return Failure(Cause.OUTAGE, reason, wait)
    about_message = status in (400, 413, 422) and not _BLAMES_KEY.search(response.content)
    return Failure(Cause.MESSAGE if about_message else Cause.URL, reason)


def _of_smtp_reply(error: smtplib.SMTPResponseException) -> Failure:
    reason = f"answered SMTP {error.smtp_code}"
    if error.smtp_code < 500:
        return Failure(Cause.OUTAGE, reason)
    return Failure(Cause.MESSAGE if isinstance(error, smtplib.SMTPDataError) else Cause.URL, reason)


def _of_recipients(replies: Iterable[tuple[int, bytes]], *, partly_sent: bool) -> Failure:
    code = min(code for code, _ in replies)
    cause = Cause.OUTAGE if code < 500 and not partly_sent else Cause.URL
    return Failure(cause, f"refused a recipient with SMTP {code}", partly_sent=partly_sent)
