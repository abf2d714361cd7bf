"""An invisible mark on each post, to find it by if Discord's answer is lost.

Discord's own nonce lasts minutes, and history doesn't show it. Titles repeat, and cards change.
"""

import hashlib

import discord

# Characters with no width. Each stands for two bits.
_DIGITS = "\u200b\u200c\u200d\u2060"
_LENGTH = 20


def mark_for(nonce: str) -> str:
    digest = hashlib.sha256(nonce.encode()).digest()
    return "".join(_DIGITS[byte % len(_DIGITS)] for byte in digest[:_LENGTH])


def add_mark(embeds: list[discord.Embed], mark: str) -> None:
    """Add it to text that is there anyway, and to the body only if there is no other."""
    if footer := embeds[-1].footer.text:
        embeds[-1].set_footer(text=footer + mark)
    elif embeds[0].title:
        embeds[0].title += mark
    else:
        embeds[0].description = (embeds[0].description or "") + mark


def text_in(message: discord.Message) -> str:
    parts = [message.content]
    for embed in message.embeds:
        parts += [embed.title or "", embed.description or "", embed.footer.text or ""]
    return "\n".join(parts)
