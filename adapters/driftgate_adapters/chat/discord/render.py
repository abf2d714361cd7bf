"""The neutral message as Discord's content, embeds and file."""

import io
import re
from typing import Any

import discord

from driftgate_adapters.chat import plain
from driftgate_adapters.chat.discord import buttons, markup
from driftgate_adapters.chat.discord.marks import add_mark
from driftgate_adapters.chat.discord.markup import MENTIONS, escape, fit, width
from driftgate_core.messages.message import Block, Layout, Message, Span, Tone
from driftgate_core.text import clip, one_line

# What discord.py's `send` takes.
Arguments = dict[str, Any]
NO_MENTIONS = discord.AllowedMentions.none()
# Discord's limits, less room for a mark.
_CONTENT, _TITLE, _DESCRIPTION = 1970, 236, 4070
# Of the 6,000 characters that a message's embeds share, what the title and footer leave.
_BODY = 5300
# How much of that the buttons' written commands may take.
_COMMANDS = 2500
_LARGEST_FILE = 9 * 2**20
# The push text, with this many accounts and as many roles, leaves room in the content.
_LONGEST_PUSH, _MOST_PINGS = 300, 20
_CUT_SHORT = "The rest doesn't fit in a Discord message."
_COLOURS = {
    Tone.PLAIN: 0x80848E,
    Tone.INFO: 0x00A8FC,
    Tone.ATTENTION: 0xF0B232,
    Tone.WORKING: 0x5865F2,
    Tone.GOOD: 0x23A55A,
    Tone.DANGER: 0xDA373C,
}


def _pages(blocks: list[Block], icon: str, remaining: int) -> list[str]:
    pages = [icon]
    for number, block in enumerate(blocks):
        # One long block mustn't push out the ones after it.
        room = max(100, min(_DESCRIPTION - 10, remaining - 200 * (len(blocks) - number - 1) - 1))
        for paragraph in markup.paragraphs(block, room):
            remaining -= width(paragraph) + 1
            if remaining < 0:
                return [*pages, _CUT_SHORT]
            if width(pages[-1] + paragraph) >= _DESCRIPTION:
                pages.append("")
            pages[-1] += paragraph + "\n"
    return pages


def _title(message: Message) -> str:
    return fit(plain.ICONS[message.tone] + escape(message.title).replace("\\#", "#", 1), _TITLE)


def _body(message: Message, room: int) -> list[str]:
    blocks = [block for block in message.blocks if block.layout is not Layout.FOOTNOTE]
    return _pages(blocks, "" if message.title else plain.ICONS[message.tone], room)


def embeds(message: Message) -> list[discord.Embed]:
    commands = buttons.lay_out(message, _COMMANDS).text
    pages = _body(message, _BODY - width(commands))
    rendered = [
        discord.Embed(description=page.strip() or None, colour=_COLOURS[message.tone])
        for page in ([*pages, commands] if commands else pages)
    ]
    if message.title:
        rendered[0].title = _title(message)
    notes = [
        line for block in message.blocks if block.layout is Layout.FOOTNOTE for line in block.lines
    ]
    if notes:
        rendered[-1].set_footer(
            text=fit(" ".join(plain.line_text(note, {}) for note in notes), 300)
        )
    return rendered


def view(message: Message) -> discord.ui.View:
    return buttons.lay_out(message, _COMMANDS).view()


def thread_name(parent: Message) -> str:
    """The name of the thread under a message. It stays the same when the message is edited."""
    title = plain.ICONS[parent.tone] + parent.title if parent.title else "driftgate"
    return clip(parent.topic or title, 100)


def _pinged(message: Message, kind: str) -> list[str]:
    named = (name.partition(":") for name in dict.fromkeys(message.ping))
    return [key for prefix, _, key in named if prefix == kind][:_MOST_PINGS]


def _allowed_mentions(message: Message) -> discord.AllowedMentions:
    users, roles = (
        [discord.Object(key) for key in _pinged(message, kind)]
        for kind in ("discord", "discord-role")
    )
    return NO_MENTIONS.merge(discord.AllowedMentions(users=users or False, roles=roles or False))


def _push(message: Message) -> str:
    words = one_line(plain.summary(message, {}).partition("\n")[0])
    return markup.line((Span(words),), _LONGEST_PUSH)


def notification(message: Message) -> str:
    """Return the text above the embeds. A phone's notification shows only this."""
    mentions = " ".join(
        form.format(key) for kind, form in MENTIONS.items() for key in _pinged(message, kind)
    )
    # The words come first, because a lock screen shows only the start.
    return f"{_push(message)} {mentions}".strip() if mentions or message.push else ""


def notification_after_edit(message: Message, before: str) -> str:
    """Return that text for an edit: the mentions stay, and so do the words unless there are new."""
    if not message.push:
        return before
    return " ".join([_push(message), *re.findall(r"(?<!\S)<@&?\d+>", before)])


def content(message: Message, mark: str = "") -> Arguments:
    """Return the arguments for sending the message in full."""
    rendered: Arguments = {"embeds": embeds(message), "allowed_mentions": NO_MENTIONS}
    if mark:
        add_mark(rendered["embeds"], mark)
    if message.buttons:
        rendered["view"] = view(message)
    if words := notification(message):
        rendered["content"] = words
        rendered["allowed_mentions"] = _allowed_mentions(message)
    if attachment := message.attachment:
        data = attachment.text.encode()
        if len(data) > _LARGEST_FILE:
            data = data[:_LARGEST_FILE] + b"\n(Cut short. The command line's show has all of it.)"
        rendered["file"] = discord.File(io.BytesIO(data), attachment.name.replace("/", "-"))
    return rendered


def text_only(message: Message, mark: str = "") -> Arguments:
    """Return the arguments for sending the message with no embed and no file."""
    head = [notification(message), f"**{_title(message)}**" if message.title else ""]
    room = _CONTENT - width("\n".join([*head, _CUT_SHORT])) - 10
    placed = buttons.lay_out(message, room // 3)
    room -= width(placed.text)
    parts = (part.strip() for part in (*head, *_body(message, room), placed.text))
    rendered: Arguments = {
        "content": "\n".join(filter(None, parts)) + mark,
        "embeds": [],
        "allowed_mentions": _allowed_mentions(message),
    }
    if message.buttons:
        rendered["view"] = placed.view()
    return rendered
