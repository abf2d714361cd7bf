"""Buttons within Discord's limits. A click needs no state in this process.

A button's ID is its command. A command too long for that is written in the message, and the ID is
its hash. Commands past the last button are written there too, to be typed.
"""

import hashlib
import re
from dataclasses import dataclass, field

import discord

from driftgate_adapters.chat.discord import markup
from driftgate_adapters.chat.discord.marks import text_in
from driftgate_core.messages.message import Button, Message, Span, Style, Tone

PREFIX, _HASHED = "dg:", "dg#"
_MOST_BUTTONS, _LONGEST_ID = 25, 100
_STYLES = {Tone.GOOD: discord.ButtonStyle.success, Tone.DANGER: discord.ButtonStyle.danger}
_WRITTEN = re.compile(r"^`` (.+) ``|^`([^`\n]+)`", re.M)
_LEFT_OUT = "No room for {} more. The command line's answer has them all."


def fits_in_id(command: str) -> bool:
    return markup.width(PREFIX + command) <= _LONGEST_ID


def _hashed(command: str) -> str:
    return _HASHED + hashlib.sha256(command.encode()).hexdigest()


@dataclass
class Buttons:
    by_id: dict[str, Button] = field(default_factory=dict)
    # The commands that the message has to show.
    text: str = ""

    def view(self) -> discord.ui.View:
        view = discord.ui.View(timeout=None)
        for custom_id, button in self.by_id.items():
            style = _STYLES.get(button.tone, discord.ButtonStyle.secondary)
            label = markup.fit(button.label, 80)
            view.add_item(discord.ui.Button(label=label, style=style, custom_id=custom_id))
        view.stop()
        return view


def lay_out(message: Message, room: int) -> Buttons:
    """Place the message's buttons, with at most `room` characters for written commands."""
    placed, left_out = Buttons(), 0
    # Discord refuses two buttons with one ID.
    for button in {button.command: button for button in message.buttons}.values():
        has_slot = len(placed.by_id) < _MOST_BUTTONS
        if has_slot and fits_in_id(button.command):
            placed.by_id[PREFIX + button.command] = button
            continue
        written = _written(button, has_slot)
        if markup.width(placed.text + written + _LEFT_OUT) + 10 > room:
            left_out += 1
            continue
        placed.text += written
        if has_slot:
            placed.by_id[_hashed(button.command)] = button
    if left_out:
        placed.text += _LEFT_OUT.format(left_out)
    return placed


def _written(button: Button, has_slot: bool) -> str:
    label = markup.escape(markup.fit(button.label.rstrip("…"), 80))
    if has_slot:
        return f"“{label}” sends:\n{markup.span(Span(button.command, Style.CODE))}\n"
    typed = Span(f"@driftgate {button.typed or button.command}", Style.CODE)
    return f"{label}: type {markup.span(typed)}\n"


def command_of(custom_id: str, message: discord.Message | None) -> str | None:
    """Return a clicked button's command. None if its message no longer shows that very command."""
    if not custom_id.startswith(_HASHED):
        return custom_id.removeprefix(PREFIX)
    for found in _WRITTEN.finditer(text_in(message) if message else ""):
        command = (found[1] or found[2]).replace("`\u200b", "`")
        if _hashed(command) == custom_id:
            return command
    return None
