"""The neutral message as embeds, buttons and modals."""

import io
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import discord

from driftgate_adapters.chat import plain
from driftgate_core.messages.message import Block, Form, Layout, Line, Message, Span, Style, Tone
from driftgate_core.text import clip, one_line

PREFIX = "dg:"
NO_MENTIONS = discord.AllowedMentions.none()
_DESCRIPTION = 4096
# Of the 6,000 characters that a message's embeds share, what the title and footer leave.
_BODY = 5300
_LARGEST_FILE = 9 * 2**20
_LONGEST_ANSWER = 1000
# The push text, with this many accounts and as many roles, fits in 2,000 characters of content.
_LONGEST_PUSH, _MOST_PINGS = 300, 30
_COLOURS = {
    Tone.PLAIN: 0x80848E,
    Tone.INFO: 0x00A8FC,
    Tone.ATTENTION: 0xF0B232,
    Tone.WORKING: 0x5865F2,
    Tone.GOOD: 0x23A55A,
    Tone.DANGER: 0xDA373C,
}
_BUTTONS = {Tone.GOOD: discord.ButtonStyle.success, Tone.DANGER: discord.ButtonStyle.danger}
# Markup, mentions and links, then the colon of a URL or an emoji, then what starts a block.
_SPECIAL = re.compile(r"[\\*_~`|<\[@]|:(?=//|[\w+-]+:)|^\s*[>#+-]|^\s*\d+\.(?=\s)|(?<=discord)\.")
_MENTIONS = {"discord": "<@{}>", "discord-role": "<@&{}>"}


def escape(text: str) -> str:
    return _SPECIAL.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", text)


def _width(text: str) -> int:
    """Return the text's length for Discord, which may count an emoji as two characters."""
    return len(text.encode("utf-16-le")) // 2


def _fit(text: str, limit: int) -> str:
    kept = limit
    while (over := _width(clip(text, kept)) - limit) > 0:
        kept -= (over + 1) // 2
    return clip(text, kept)


def _unfenced(text: str) -> str:
    """Separate backticks with zero-width spaces, because nothing can be escaped in code."""
    return re.sub(r"`(?=`)", "`\u200b", text)


def _span(span: Span) -> str:
    if span.style is Style.WHEN:
        return f"<t:{int(datetime.fromisoformat(span.text).timestamp())}:f>"
    if span.style is Style.LINK:
        return f"[{escape(span.text)}]({span.url})"
    kind, _, key = span.text.partition(":")
    if span.style is Style.WHO and kind in _MENTIONS:
        return _MENTIONS[kind].format(key)
    if span.style is Style.CODE:
        return f"`` {_unfenced(span.text)} ``" if "`" in span.text else f"`{span.text}`"
    if span.style is Style.STRONG and (words := span.text.rstrip()):
        return f"**{escape(words)}**{span.text[len(words) :]}"
    return escape(span.text)


def _line(line: Line, room: int) -> str:
    """Render a line, cut between spans or inside plain text so that no markup is left open."""
    rendered = ""
    for span in line:
        if _width(rendered + (part := _span(span))) >= room:
            half = max(1, (room - _width(rendered)) // 2 - 1)
            return rendered + escape(_fit(span.text, half))
        rendered += part
    return rendered


def _paragraphs(block: Block, room: int) -> Iterator[str]:
    if block.layout is Layout.CODE:
        content = "\n".join(plain.line_text(line, {}) for line in block.lines)
        yield f"```diff\n{_fit(_unfenced(content), room - 12)}\n```"
    else:
        bullet = "- " if block.layout is Layout.LIST else ""
        yield from (bullet + _line(line, room - 2) for line in block.lines)
        if bullet:
            # Without an empty line, what follows would join the last item.
            yield ""


def _descriptions(blocks: list[Block], icon: str) -> list[str]:
    pages, remaining = [icon], _BODY
    for number, block in enumerate(blocks):
        # One long block mustn't push out the ones after it.
        room = max(100, min(_DESCRIPTION - 10, remaining - 200 * (len(blocks) - number - 1)))
        for paragraph in _paragraphs(block, room):
            remaining -= _width(paragraph) + 1
            if remaining < 0:
                return [*pages, "The rest doesn't fit in a Discord message."]
            if _width(pages[-1] + paragraph) >= _DESCRIPTION:
                pages.append("")
            pages[-1] += paragraph + "\n"
    return pages


def embeds(message: Message) -> list[discord.Embed]:
    icon = plain.ICONS[message.tone]
    body = [block for block in message.blocks if block.layout is not Layout.FOOTNOTE]
    rendered = [
        discord.Embed(description=page.strip() or None, colour=_COLOURS[message.tone])
        for page in _descriptions(body, "" if message.title else icon)
    ]
    if message.title:
        rendered[0].title = _fit(icon + escape(message.title).replace("\\#", "#", 1), 256)
    notes = [
        line for block in message.blocks if block.layout is Layout.FOOTNOTE for line in block.lines
    ]
    if notes:
        rendered[-1].set_footer(
            text=_fit(" ".join(plain.line_text(note, {}) for note in notes), 300)
        )
    return rendered


def thread_name(parent: Message) -> str:
    """The name of the thread under a message. It stays the same when the message is edited."""
    title = plain.ICONS[parent.tone] + parent.title if parent.title else "driftgate"
    return clip(parent.topic or title, 100)


def view(message: Message) -> discord.ui.View:
    """Build the buttons. Each ID is its command, so a click needs no state in this process."""
    rendered = discord.ui.View(timeout=None)
    for button in message.buttons:
        style = _BUTTONS.get(button.tone, discord.ButtonStyle.secondary)
        label, command = _fit(button.label, 80), PREFIX + button.command
        rendered.add_item(discord.ui.Button(label=label, style=style, custom_id=command))
    rendered.stop()
    return rendered


def _pinged(message: Message, kind: str) -> list[str]:
    named = (name.partition(":") for name in dict.fromkeys(message.ping))
    return [key for prefix, _, key in named if prefix == kind][:_MOST_PINGS]


def _allowed_mentions(message: Message) -> discord.AllowedMentions:
    users, roles = (
        [discord.Object(key) for key in _pinged(message, kind)]
        for kind in ("discord", "discord-role")
    )
    return NO_MENTIONS.merge(discord.AllowedMentions(users=users or False, roles=roles or False))


def notification(message: Message) -> str:
    """Return the text above the embeds. A phone's notification shows only this."""
    mentions = " ".join(
        form.format(key) for kind, form in _MENTIONS.items() for key in _pinged(message, kind)
    )
    if not mentions and not message.push:
        return ""
    words = one_line(message.push or plain.summary(message, {}).partition("\n")[0])
    # The words come first, because a lock screen shows only the start.
    return f"{_line((Span(words),), _LONGEST_PUSH)} {mentions}".strip()


def content(message: Message) -> dict[str, Any]:
    """Return the arguments for sending the message."""
    rendered: dict[str, Any] = {"embeds": embeds(message), "allowed_mentions": NO_MENTIONS}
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


def modal(form: Form) -> discord.ui.Modal:
    rendered = discord.ui.Modal(title=_fit(form.title, 45), custom_id=PREFIX + form.command)
    about = "\n".join(part for block in form.blocks for part in _paragraphs(block, 1200))
    rendered.add_item(discord.ui.TextDisplay(_fit(about, 4000)))
    for field in form.fields:
        answer = discord.ui.TextInput[discord.ui.Modal](
            custom_id=field.name,
            style=discord.TextStyle.paragraph if field.long else discord.TextStyle.short,
            required=field.required,
            placeholder=_fit(field.example, 100) or None,
            max_length=_LONGEST_ANSWER,
        )
        # A label is too short for some targets' names, and a description isn't.
        whole = _fit(field.label, 100) if _width(field.label) > 45 else None
        rendered.add_item(
            discord.ui.Label(text=_fit(field.label, 45), description=whole, component=answer)
        )
    rendered.stop()
    return rendered
