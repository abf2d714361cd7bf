"""Calls Slack's Web API, and translates its failures into the core's errors."""

from collections.abc import Iterator
from contextlib import contextmanager

import aiohttp
import tenacity
from slack_sdk.errors import SlackApiError, SlackClientError

from driftgate_core.errors import ChatUnavailable, MessageGone, MessageRejected

_MESSAGE_ERRORS = {
    "cant_update_message",
    "edit_window_closed",
    "cannot_reply_to_message",
    "file_uploads_disabled",
    "file_uploads_except_images_disabled",
    "invalid_arguments",
    "invalid_blocks",
    "invalid_blocks_format",
    "invalid_metadata_format",
    "metadata_too_large",
    "msg_blocks_too_long",
    "msg_too_long",
    "no_text",
    "restricted_action_thread_locked",
    "storage_limit_reached",
}
_NEW_TOKEN = "Check SLACK_BOT_TOKEN, or install the app again."
_ADVICE = {
    "not_in_channel": "Invite the bot to the channel.",
    "channel_not_found": "Check the channel's ID, and invite the bot to it.",
    "is_archived": "Unarchive the channel, or route the environment elsewhere.",
    "no_such_subteam": "Check the user group's ID, and that the group is enabled.",
    "invalid_auth": _NEW_TOKEN,
    "token_revoked": _NEW_TOKEN,
    "account_inactive": _NEW_TOKEN,
    "missing_scope": "Install the app again from the manifest.",
}
# Slack says that part of the work may have been done before these.
_MAYBE_SENT = {"internal_error", "fatal_error", "service_unavailable", "request_timeout"}


class SlackRefused(ChatUnavailable):
    def __init__(self, code: str) -> None:
        text = f"Slack answered {code}. {_ADVICE.get(code, '')}".strip()
        super().__init__(text, maybe_sent=code in _MAYBE_SENT)
        self.code = code


def about_app_token(error: Exception) -> str:
    if isinstance(error, SlackRefused) and not error.maybe_sent:
        advice = "SLACK_APP_TOKEN must be an app-level token with connections:write."
        return f"Slack answered {error.code}. {advice}"
    return str(error)


@contextmanager
def translate_errors() -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        raise _translate(error) from None
    except aiohttp.ClientConnectorError:
        raise ChatUnavailable("Slack can't be reached.") from None
    except (aiohttp.ClientError, TimeoutError, SlackClientError) as error:
        text = f"Slack didn't answer ({type(error).__name__})."
        raise ChatUnavailable(text, maybe_sent=True) from None


def _translate(error: SlackApiError) -> Exception:
    # For an answer that isn't JSON, the SDK hands over aiohttp's response instead of its own.
    response = error.response
    status = getattr(response, "status_code", None) or getattr(response, "status", 0)
    data = getattr(response, "data", None)
    code = data.get("error") if isinstance(data, dict) else None
    if status == 429:
        wait = {name.lower(): value for name, value in response.headers.items()}.get("retry-after")
        seconds = float(str(wait)) if str(wait).isdigit() else None
        return ChatUnavailable("Slack is limiting the rate.", retry_after=seconds)
    if not code:
        return ChatUnavailable(f"Slack answered HTTP {status}.", maybe_sent=True)
    if code == "message_not_found":
        return MessageGone()
    return MessageRejected(code) if code in _MESSAGE_ERRORS else SlackRefused(code)


def retry_after(state: tenacity.RetryCallState) -> float | None:
    """The seconds that Slack asked to wait after this attempt, if it did."""
    error = state.outcome and state.outcome.exception()
    return error.retry_after if isinstance(error, ChatUnavailable) else None
