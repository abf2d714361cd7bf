"""Discord's errors, sorted by what can be done about each."""

from enum import IntEnum

import discord

from driftgate_core.errors import ChatUnavailable, MessageGone, MessageRejected

BAD_TOKEN = "Discord refused the token. Check DISCORD_TOKEN."


class NoAccess(ChatUnavailable):
    """An outage that lasts until a person changes a token, a permission or an ID."""


class Error(IntEnum):
    UNKNOWN_MESSAGE = 10008
    MISSING_PERMISSIONS = 50013
    THREAD_ARCHIVED = 50083
    REPLY_NEEDS_HISTORY = 160002
    THREAD_EXISTS = 160004


# No message gets through until some time has passed.
_BUSY = {
    20016,  # slowmode
    20028,  # the channel's write limit
    20029,  # the server's write limit
    30046,  # too many edits of old messages
    40003,  # too many new direct messages
    40004,  # sending is turned off for now
    40006,  # a feature is turned off for now
    40062,  # a service is rate limited
    110001,  # the application isn't available yet
    130000,  # overloaded
}
# No message gets through until a person mends the setup.
_NO_ACCESS = {
    10003,  # unknown channel
    10004,  # unknown server
    40002,  # the account needs verifying
    40007,  # banned from the server
    40058,  # a forum channel
    40333,  # blocked by Cloudflare
    50001,  # the bot can't see the channel
    50008,  # not a text channel
    50009,  # the channel's verification level
    50024,  # the wrong type of channel
    Error.MISSING_PERMISSIONS,
}
# This thread, interaction or person takes no message, however plain. Another route may.
_CLOSED_ROUTE = {
    10013,  # unknown user
    10015,  # unknown webhook
    10062,  # the interaction has expired
    40060,  # the interaction already has its first answer
    40094,  # too many follow-ups
    50005,  # another author's message
    50007,  # the person takes no direct messages
    50027,  # the interaction's token has expired
    50278,  # no server in common with the person
    160005,  # the thread is locked
    160006,  # too many active threads
    160007,  # too many active announcement threads
    Error.THREAD_ARCHIVED,
}
# A filter refuses a word in a thread's name.
BLOCKED_NAME = {20031, 200000, 200001}
_TOO_LARGE = 413


def translate(error: discord.HTTPException) -> Exception:
    """Return the core's error. A refusal that isn't listed above costs only its own message."""
    rejected = MessageRejected(f"{error.code} {error.text}")
    if error.code == Error.UNKNOWN_MESSAGE:
        return MessageGone()
    if error.code in _CLOSED_ROUTE:
        return rejected
    if error.status == 401:
        return NoAccess(BAD_TOKEN)
    if error.status == 429 or error.code in _BUSY:
        wait = getattr(error.response, "headers", {}).get("Retry-After")
        return ChatUnavailable(
            "Discord is limiting the rate.", retry_after=float(wait or 0) or None
        )
    if error.status >= 500:
        return ChatUnavailable(f"Discord answered HTTP {error.status}.", maybe_sent=True)
    if error.code in _NO_ACCESS:
        return NoAccess(
            f"Discord answered “{error.text}”. Check the channel's ID and the bot's permissions "
            "there, as “driftgate doctor” does."
        )
    if not error.code and error.status not in (400, _TOO_LARGE):
        # With no code of Discord's, it comes from something in between.
        return ChatUnavailable(
            f"A request to Discord got HTTP {error.status}. Check the proxy and discord.api_url."
        )
    return rejected


def plainer_may_pass(error: discord.HTTPException) -> bool:
    """Whether the message's content may be what was refused.

    That covers uploads (40005, 50045, 400001), filters (20009, 200000, 240000) and limits (50035).
    """
    # It doesn't say which permission: it may be only Attach Files or Embed Links.
    if error.code == Error.MISSING_PERMISSIONS:
        return True
    return error.code not in _CLOSED_ROUTE and isinstance(translate(error), MessageRejected)
