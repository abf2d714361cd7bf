"""Sends or edits one message, in a plainer form each time that Discord refuses its content."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace

import discord

from driftgate_adapters.chat.discord import markup, render
from driftgate_adapters.chat.discord.errors import Error, plainer_may_pass
from driftgate_adapters.chat.discord.render import Arguments
from driftgate_core.messages.message import Message, code, text, verbatim

log = logging.getLogger(__name__)
Send = Callable[[Arguments], Awaitable[discord.Message]]
# A plan's start matters most, and a failed run's end.
_FILE_START, _FILE_END = 1800, 1200


def with_file_as_text(message: Message) -> Message:
    if message.attachment is None:
        return message
    shown, blocks = message.attachment.text, list(message.blocks)
    if markup.width(shown) > _FILE_START + _FILE_END:
        shown = f"{shown[:_FILE_START]}\n…\n{shown[-_FILE_END:]}"
        cut = "Discord refused the file, so this is cut short. The command line's "
        blocks.append(text(cut, code("show"), " has all of it."))
    return replace(message, blocks=(*blocks, verbatim(shown)), attachment=None)


def _notices(message: Message, card_of: int | None) -> Iterator[Message]:
    """Yield ever less of a message. These have no buttons: nobody approves what they can't read."""
    command = code(f"/driftgate show {card_of}" if card_of else "/driftgate status")
    blocks = (text("Discord refused this message's text. See ", command, "."),)
    if message.title or message.push:
        yield Message(message.title, blocks, message.tone, ping=message.ping, push=message.push)
    bare = Message(f"#{card_of}" if card_of else "", blocks, message.tone)
    if message.ping:
        yield replace(bare, ping=message.ping)
    yield bare


def _forms(message: Message, mark: str, card_of: int | None) -> Iterator[Arguments]:
    yield render.content(message, mark)
    if message.attachment:
        message = with_file_as_text(message)
        yield render.content(message, mark)
    yield render.text_only(message, mark)
    for notice in _notices(message, card_of):
        yield render.text_only(notice, mark)


async def send_plainer_if_refused(
    send: Send, message: Message, mark: str = "", card_of: int | None = None
) -> discord.Message:
    """Send the fullest form that Discord takes. Raises its last refusal if it takes none."""
    *fuller, plainest = _forms(message, mark, card_of)
    for form in fuller:
        try:
            return await send(form)
        except discord.HTTPException as error:
            # Text needs no permission but the one to send at all.
            cannot_send = error.code == Error.MISSING_PERMISSIONS and not form["embeds"]
            if cannot_send or not plainer_may_pass(error):
                raise
            log.warning("Discord refused a message, so a plainer form is tried: %s", error)
    return await send(plainest)


def for_edit(form: Arguments) -> Arguments:
    """Return the arguments that replace a message's text and buttons, and notify nobody."""
    return {
        "content": form.get("content"),
        "embeds": form["embeds"],
        "view": form.get("view"),
        # An edit forgets the mention rules that the message was sent with.
        "allowed_mentions": render.NO_MENTIONS,
    }


async def send_visibly(
    send: Send, message: Message, mark: str = "", card_of: int | None = None
) -> discord.Message:
    """Send to a channel or thread, where the bot may lack Embed Links.

    If the message has anything else, Discord then drops its embeds and reports no error.
    """
    sent: discord.Message | None = None

    async def send_or_mend(form: Arguments) -> discord.Message:
        nonlocal sent
        if sent:
            return await sent.edit(**for_edit(form))
        sent = await send(form)
        if form["embeds"] and not sent.embeds:
            whole = message if sent.attachments else with_file_as_text(message)
            await sent.edit(**for_edit(render.text_only(whole, mark)))
        return sent

    return await send_plainer_if_refused(send_or_mend, message, mark, card_of)


async def post(
    place: discord.abc.Messageable,
    nonce: str,
    reference: discord.MessageReference | None,
    form: Arguments,
) -> discord.Message:
    """Post one form of a message, as a reply if there is a reference and the bot may reply."""
    if reference:
        try:
            return await place.send(nonce=nonce, reference=reference, **form)
        except discord.HTTPException as error:
            if error.code != Error.REPLY_NEEDS_HISTORY:
                raise
            if "file" in form:
                form["file"].reset()
    return await place.send(nonce=nonce, **form)
