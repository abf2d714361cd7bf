"""Gets a message through when Slack refuses its form or its thread."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from driftgate_adapters.chat.plain import Names
from driftgate_adapters.chat.slack import render
from driftgate_adapters.chat.slack.api import MESSAGE_REFUSALS, ThreadRefused, translate_errors
from driftgate_core.messages.message import Message

log = logging.getLogger(__name__)
Json = dict[str, Any]
T = TypeVar("T")


async def in_any_form(send: Callable[[Json], Awaitable[T]], message: Message, names: Names) -> T:
    """Send blocks. If they are refused, send text with commands to type, and then the summary."""
    message = render.with_attachment_inline(message)
    for form in (render.message, render.as_text):
        try:
            with translate_errors():
                return await send(form(message, names))
        except ThreadRefused:
            raise
        except MESSAGE_REFUSALS as error:
            log.warning("Slack refused a message, so it goes in a plainer form: %s", error)
    with translate_errors():
        return await send(render.as_summary(message, names))


async def in_thread_or_channel(send: Callable[[str | None], Awaitable[T]], thread: str | None) -> T:
    if thread:
        try:
            return await send(thread)
        except MESSAGE_REFUSALS as error:
            log.warning("Slack refused a reply, so it goes in the channel: %s", error)
    return await send(None)
