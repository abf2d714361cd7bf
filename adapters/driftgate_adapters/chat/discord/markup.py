"""Text as Discord's Markdown, escaped and cut to length."""

import re
from collections.abc import Iterator
from datetime import datetime

from driftgate_adapters.chat import plain
from driftgate_core.messages.message import Block, Layout, Line, Span, Style
from driftgate_core.text import clip

# Markup, mentions and links, then the colon of a URL or an emoji, then what starts a block.
_SPECIAL = re.compile(r"[\\*_~`|<\[@]|:(?=//|[\w+-]+:)|^\s*[>#+-]|^\s*\d+\.(?=\s)|(?<=discord)\.")
MENTIONS = {"discord": "<@{}>", "discord-role": "<@&{}>"}


def escape(text: str) -> str:
    return _SPECIAL.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", text)


def width(text: str) -> int:
    """Return the text's length for Discord, which may count an emoji as two characters."""
    return len(text.encode("utf-16-le")) // 2


def fit(text: str, limit: int) -> str:
    kept = limit
    while (over := width(clip(text, kept)) - limit) > 0:
        kept -= (over + 1) // 2
    return clip(text, kept)


def _unfenced(text: str) -> str:
    """Separate backticks with zero-width spaces, because nothing can be escaped in code."""
    return re.sub(r"`(?=`)", "`\u200b", text)


def span(part: Span) -> str:
    if part.style in (Style.WHEN, Style.AGO):
        form = "R" if part.style is Style.AGO else "f"
        return f"<t:{int(datetime.fromisoformat(part.text).timestamp())}:{form}>"
    if part.style is Style.LINK:
        return f"[{escape(part.text)}]({part.url})"
    kind, _, key = part.text.partition(":")
    if part.style is Style.WHO and kind in MENTIONS:
        return MENTIONS[kind].format(key)
    if part.style is Style.CODE:
        return f"`` {_unfenced(part.text)} ``" if "`" in part.text else f"`{part.text}`"
    if part.style is Style.STRONG and (words := part.text.rstrip()):
        return f"**{escape(words)}**{part.text[len(words) :]}"
    return escape(part.text)


def line(spans: Line, room: int) -> str:
    """Render a line, cut between spans or inside plain text so that no markup is left open."""
    rendered = ""
    for part in spans:
        if width(rendered + (piece := span(part))) >= room:
            half = max(1, (room - width(rendered)) // 2 - 1)
            return rendered + escape(fit(part.text, half))
        rendered += piece
    return rendered


def paragraphs(block: Block, room: int) -> Iterator[str]:
    if block.layout is Layout.CODE:
        content = "\n".join(plain.line_text(spans, {}) for spans in block.lines)
        yield f"```diff\n{fit(_unfenced(content), room - 12)}\n```"
    else:
        bullet = "- " if block.layout is Layout.LIST else ""
        yield from (bullet + line(spans, room - 2) for spans in block.lines)
        if bullet:
            # Without an empty line, what follows would join the last item.
            yield ""
