"""A form as a modal, and a submitted modal as a command."""

from collections.abc import Iterator
from typing import Any

import discord

from driftgate_adapters.chat.discord import markup
from driftgate_adapters.chat.discord.buttons import PREFIX, fits_in_id
from driftgate_core.messages.message import Field, Form, Message, bullets, code, line, text

Json = dict[str, Any]
_MOST_PARTS, _LONGEST_ANSWER, _LONGEST_TEXT = 5, 1000, 4000
# The field that holds a command too long for the modal's ID. Editing it is the same as typing it.
_COMMAND = PREFIX + "command"
_Input = discord.ui.TextInput[discord.ui.Modal]


def _question(field: Field) -> discord.ui.Label[discord.ui.Modal]:
    answer = _Input(
        custom_id=field.name,
        style=discord.TextStyle.paragraph if field.long else discord.TextStyle.short,
        required=field.required,
        placeholder=markup.fit(field.example, 100) or None,
        max_length=_LONGEST_ANSWER,
    )
    # A label is too short for some targets' names, and a description isn't.
    whole = markup.fit(field.label, 100) if markup.width(field.label) > 45 else None
    return discord.ui.Label(text=markup.fit(field.label, 45), description=whole, component=answer)


def fits(form: Form) -> bool:
    parts = len(form.fields) + (0 if fits_in_id(form.command) else 1)
    return parts <= _MOST_PARTS and markup.width(form.command) <= _LONGEST_TEXT


def modal(form: Form) -> discord.ui.Modal:
    """Build the modal for a form that fits. Its text gives way if the fields take every place."""
    parts: list[discord.ui.Item[discord.ui.Modal]] = [_question(field) for field in form.fields]
    custom_id = PREFIX + form.command
    if not fits_in_id(form.command):
        custom_id = _COMMAND
        held = _Input(custom_id=_COMMAND, style=discord.TextStyle.paragraph, default=form.command)
        parts.append(discord.ui.Label(text="The command (leave it as it is)", component=held))
    if len(parts) < _MOST_PARTS:
        about = "\n".join(part for block in form.blocks for part in markup.paragraphs(block, 1200))
        about = about or markup.escape(form.title)
        parts.insert(0, discord.ui.TextDisplay(markup.fit(about, _LONGEST_TEXT)))
    rendered = discord.ui.Modal(title=markup.fit(form.title, 45), custom_id=custom_id)
    for part in parts:
        rendered.add_item(part)
    rendered.stop()
    return rendered


def to_type(form: Form) -> Message:
    """Return what to say in place of a form that doesn't fit."""
    how = text("This form is too large for Discord. Type ", code(f"@driftgate {form.command}"))
    fields = bullets(
        line(code(f"{field.name}=…"), " ", field.label, "" if field.required else " (optional)")
        for field in form.fields
    )
    return Message(form.title, (*form.blocks, how, fields))


def _answers(components: list[Json]) -> Iterator[tuple[str, str]]:
    for component in components:
        if "value" in component:
            yield component["custom_id"], component["value"] or ""
        yield from _answers(
            [*component.get("components", ()), *filter(None, [component.get("component")])]
        )


def submitted(data: Json) -> tuple[str, dict[str, str]]:
    """Return a submitted modal's command and answers."""
    answers = dict(_answers(data["components"]))
    return answers.pop(_COMMAND, data["custom_id"].removeprefix(PREFIX)), answers
