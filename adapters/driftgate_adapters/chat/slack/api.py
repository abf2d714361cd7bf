"""Calls Slack's Web API, and translates its failures into the core's errors."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import aiohttp
from slack_sdk.errors import SlackApiError, SlackClientError

from driftgate_core.errors import ChatUnavailable, MessageGone, MessageRejected

# Slack refuses this content, and may take it in a plainer form.
_CONTENT_ERRORS = {
    "attachment_payload_limit_exceeded",
    "block_mismatch",
    "file_type_not_allowed",
    "file_upload_size_restricted",
    "file_uploads_disabled",
    "file_uploads_except_images_disabled",
    "invalid_arguments",
    "invalid_blocks",
    "invalid_blocks_format",
    "msg_blocks_too_long",
    "msg_too_long",
    "no_text",
    "slack_connect_canvas_sharing_blocked",
    "slack_connect_file_link_sharing_blocked",
    "slack_connect_lists_sharing_blocked",
    "storage_limit_reached",
}
_METADATA_ERRORS = {
    "invalid_metadata_format",
    "invalid_metadata_schema",
    "metadata_must_be_sent_from_app",
    "metadata_too_large",
}
_THREAD_ERRORS = {
    "cannot_reply_to_message",
    "restricted_action_non_threadable_channel",
    "restricted_action_thread_locked",
    "thread_not_found",
}
_EDIT_ERRORS = {"cant_update_message", "edit_window_closed", "message_not_found"}
# Slack says that part of the work may have been done before these.
_MAYBE_SENT = {"internal_error", "fatal_error", "service_unavailable", "request_timeout"}
_TEMPORARY = _MAYBE_SENT | {
    "external_channel_migrating",
    "message_limit_exceeded",
    "org_login_required",
    "rate_limited",
    "ratelimited",
    "team_added_to_org",
}
_NEW_TOKEN = "Check SLACK_BOT_TOKEN, or install the app again."
_MAY_POST = "Let the bot post in the channel, or route the environment elsewhere."
_ADVICE = {
    "not_in_channel": "Invite the bot to the channel.",
    "channel_not_found": "Check the channel's ID, and invite the bot to it.",
    "is_archived": "Unarchive the channel, or route the environment elsewhere.",
    "no_such_subteam": "Check the user group's ID, and that the group is enabled.",
    "invalid_auth": _NEW_TOKEN,
    "not_authed": _NEW_TOKEN,
    "token_expired": _NEW_TOKEN,
    "token_revoked": _NEW_TOKEN,
    "account_inactive": _NEW_TOKEN,
    "missing_scope": "Install the app again from the manifest.",
    "accesslimited": "Add this server's address to the app's allowed IP ranges.",
    "ekm_access_denied": "Ask a Slack admin to restore the channel's encryption key.",
    "restricted_action": _MAY_POST,
    "restricted_action_read_only_channel": _MAY_POST,
    "restricted_action_thread_only_channel": _MAY_POST,
}
# No form of any message would get past these.
_OUTAGES = {*_TEMPORARY, *_ADVICE, "messages_tab_disabled", "user_not_in_channel"}
# This one may be about threads alone.
_OUTAGES -= {"restricted_action"}


class SlackRefused(ChatUnavailable):
    def __init__(self, code: str) -> None:
        text = f"Slack answered {code}. {_ADVICE.get(code, '')}".strip()
        super().__init__(text, maybe_sent=code in _MAYBE_SENT)
        self.code = code


class UnclearRefusal(SlackRefused):
    """It may be about one message. It counts as an outage once every plainer form has failed."""


class ThreadRefused(MessageRejected):
    """The thread takes no replies."""


class MetadataRefused(MessageRejected):
    """The message may go without the mark by which it is found again."""


MESSAGE_REFUSALS = (MessageRejected, UnclearRefusal)


def is_temporary(error: ChatUnavailable) -> bool:
    return not isinstance(error, SlackRefused) or error.code in _TEMPORARY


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
    except aiohttp.ClientHttpProxyError as error:
        text = f"The proxy answered HTTP {error.status} for Slack. Check HTTPS_PROXY and its login."
        raise ChatUnavailable(text) from None
    except aiohttp.ClientProxyConnectionError:
        raise ChatUnavailable("The proxy for Slack can't be reached. Check HTTPS_PROXY.") from None
    except aiohttp.WSServerHandshakeError as error:
        raise ChatUnavailable(f"Slack answered HTTP {error.status} at its address.") from None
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
    return _error(status, response.headers, code)


async def check_response(response: aiohttp.ClientResponse) -> None:
    """Raise if a response URL didn't take a message. It names the error in JSON or in bare text."""
    if response.content_type == "application/json":
        code = (await response.json()).get("error")
    else:
        text = (await response.text(errors="replace")).strip()
        code = text if not response.ok and text.isidentifier() else None
    if response.status in (404, 410):
        raise SlackRefused(code or "expired_url")
    if code or not response.ok:
        raise _error(response.status, response.headers, code)


def _error(status: int, headers: Mapping[str, str], code: str | None) -> Exception:
    if status == 429:
        wait = {name.lower(): value for name, value in headers.items()}.get("retry-after")
        seconds = float(str(wait)) if str(wait).isdigit() else None
        return ChatUnavailable("Slack is limiting the rate.", retry_after=seconds)
    if not code or (status >= 500 and code not in _CONTENT_ERRORS):
        return ChatUnavailable(f"Slack answered HTTP {status}.", maybe_sent=True)
    if code in _EDIT_ERRORS:
        return MessageGone(code)
    if code in _THREAD_ERRORS:
        return ThreadRefused(code)
    if code in _METADATA_ERRORS:
        return MetadataRefused(code)
    if code in _CONTENT_ERRORS:
        return MessageRejected(code)
    return SlackRefused(code) if code in _OUTAGES else UnclearRefusal(code)
