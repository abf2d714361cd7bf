"""The neutral message as Block Kit.

Only `rich_text` and `plain_text` are used. Slack parses no markup, mention or link in either,
whereas mrkdwn has no way to escape a backtick or an asterisk.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from driftgate_adapters.chat import plain
from driftgate_adapters.chat.plain import Names
from driftgate_core.messages.message import (
    Block,
    Button,
    Form,
    Layout,
    Line,
    Message,
    Span,
    Style,
    Tone,
    bullets,
    code,
    footnote,
    line,
    verbatim,
)
from driftgate_core.text import clip, count

Json = dict[str, Any]
BUTTON = "driftgate"
FORM = "driftgate-form"
# A message has 50 blocks at most. These leave room for a title, mentions and a closing note.
_MOST_BLOCKS, _MOST_BUTTON_ROWS = 43, 4
_BUTTONS_IN_A_ROW = 25
_LONGEST_BUTTON_VALUE = 2000
_LONGEST_TEXT = 4000
_MOST_VIEW_BLOCKS = 100
_BLOCK_SIZE = 3000
# Slack refuses a message whose blocks are long in total, and doesn't document where.
_MESSAGE_SIZE = 10_000
_LONGEST_ANSWER = 1000
_BUTTON_STYLES = {Tone.GOOD: "primary", Tone.DANGER: "danger"}


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _plain(text: str, limit: int) -> Json:
    # Slack may count an emoji as two characters.
    wide = sum(ord(character) > 0xFFFF for character in text[:limit])
    return {"type": "plain_text", "text": clip(text, max(limit - wide, limit // 2)), "emoji": False}


def _element(span: Span, names: Names, room: int) -> Json:
    text = clip(plain.span_text(span, names), room)
    if span.style in (Style.WHEN, Style.AGO):
        seconds = int(datetime.fromisoformat(span.text).timestamp())
        pattern = "{ago}" if span.style is Style.AGO else "{date_short_pretty} {time}"
        return {"type": "date", "timestamp": seconds, "format": pattern, "fallback": text}
    if span.style is Style.LINK:
        return {"type": "link", "url": span.url, "text": clip(span.text, room)}
    style = {Style.STRONG: "bold", Style.CODE: "code"}.get(span.style)
    return {"type": "text", "text": text, **({"style": {style: True}} if style else {})}


def _block(block: Block, names: Names, room: int) -> tuple[Json | None, int]:
    """Return the block, cut to fit, and how many characters it took."""
    if block.layout is Layout.FOOTNOTE:
        note = _plain(" ".join(plain.line_text(line, names) for line in block.lines), room)
        return {"type": "context", "elements": [note]}, len(note["text"])
    remaining = room

    def elements(line: Line) -> list[Json]:
        nonlocal remaining
        made = []
        for span in line:
            if remaining > 0 and span.text:
                made.append(_element(span, names, remaining))
                remaining -= len(plain.span_text(span, names))
        return made

    kind = "rich_text_preformatted" if block.layout is Layout.CODE else "rich_text_section"
    parts = [{"type": kind, "elements": made} for line in block.lines if (made := elements(line))]
    if not parts:
        return None, 0
    if block.layout is Layout.LIST:
        listed: Json = {"type": "rich_text_list", "style": "bullet", "elements": parts}
        parts = [listed]
    return {"type": "rich_text", "elements": parts}, room - max(remaining, 0)


def _body(blocks: Sequence[Block], names: Names) -> list[Json]:
    made: list[Json] = []
    remaining = _MESSAGE_SIZE
    for block in blocks:
        if remaining < 100 or len(made) >= _MOST_BLOCKS:
            return [*made, *_body([footnote("The rest doesn't fit in a Slack message.")], names)]
        room = remaining if block.layout is Layout.LIST else min(remaining, _BLOCK_SIZE)
        rendered, used = _block(block, names, room)
        made += filter(None, [rendered])
        remaining -= used
    return made


def _button(number: int, button: Button) -> Json:
    style = _BUTTON_STYLES.get(button.tone)
    return {
        "type": "button",
        "action_id": f"{BUTTON}:{number}",
        "text": _plain(button.label, 75),
        "value": button.command,
        **({"style": style} if style else {}),
    }


def _commands(buttons: Sequence[Button]) -> list[tuple[str, str]]:
    """Return each button's label, and what to type in its place."""
    return [
        (button.label.rstrip("…"), f"/driftgate {button.typed or button.command}")
        for button in buttons
        if not button.form_only
    ]


def _mentions(content: Message) -> dict[str, Json]:
    """Return the Slack accounts and groups to notify: each one's markup, and its element."""
    mentions: dict[str, Json] = {}
    for name in content.ping:
        kind, _, key = name.partition(":")
        if kind == "slack":
            mentions[f"<@{key}>"] = {"type": "user", "user_id": key}
        elif kind == "slack-group":
            mentions[f"<!subteam^{key}>"] = {"type": "usergroup", "usergroup_id": key}
    return mentions


def message(content: Message, names: Names) -> Json:
    """The `text` and `blocks` of a message."""
    icon, body = plain.ICONS[content.tone], list(content.blocks)
    blocks: list[Json] = []
    if content.title:
        blocks.append({"type": "header", "text": _plain(icon + content.title, 150)})
    elif icon and body and body[0].layout is Layout.TEXT:
        first, *rest = body[0].lines
        body[0] = replace(body[0], lines=((Span(icon), *first), *rest))
    mentions = _mentions(content)
    if mentions:
        space = {"type": "text", "text": " "}
        spaced = [element for mention in mentions.values() for element in (space, mention)]
        section = {"type": "rich_text_section", "elements": spaced[1:]}
        blocks.append({"type": "rich_text", "elements": [section]})
    fitting = [each for each in content.buttons if len(each.command) <= _LONGEST_BUTTON_VALUE]
    fitting = fitting[: _MOST_BUTTON_ROWS * _BUTTONS_IN_A_ROW]
    if commands := _commands([each for each in content.buttons if each not in fitting]):
        body.append(bullets(line(f"{label}: ", code(command)) for label, command in commands))
    blocks += _body(body, names)
    buttons = [_button(*each) for each in enumerate(fitting)]
    for start in range(0, len(buttons), _BUTTONS_IN_A_ROW):
        blocks.append({"type": "actions", "elements": buttons[start : start + _BUTTONS_IN_A_ROW]})
    summary = escape(clip(plain.summary(content, names), 500))
    return {"text": " ".join([*mentions, summary]), "blocks": blocks}


def as_text(content: Message, names: Names) -> Json:
    lines = [plain.line_text(each, names) for block in content.blocks for each in block.lines]
    # With no blocks, the start of the text is also the notification.
    headings = dict.fromkeys([content.push, content.title])
    body = clip(escape("\n".join(filter(None, [*headings, *lines]))), _BLOCK_SIZE)
    return _text_only(content, body)


def as_summary(content: Message, names: Names) -> Json:
    """The least that is worth sending: what happened, and the commands."""
    summary = content.push or content.title or plain.summary(content, names).partition("\n")[0]
    return _text_only(content, f"{escape(clip(summary, 200))}\nSlack refused the rest of this.")


def _text_only(content: Message, body: str) -> Json:
    text = " ".join([*_mentions(content), body])
    commands = [escape(f"\n{label}: {command}") for label, command in _commands(content.buttons)]
    left_out = 0
    for command in commands:
        # Half a command could mean something else.
        if len(text) + len(command) < _LONGEST_TEXT - 100:
            text += command
        else:
            left_out += 1
    if left_out:
        text += f"\nThere is no room for {count(left_out, 'more command')}."
    return {"text": text, "blocks": []}


def home(pages: Sequence[Json]) -> Json:
    """The App Home, from rendered messages."""
    blocks: list[Json] = []
    for page in pages:
        if len(blocks) + len(page["blocks"]) < _MOST_VIEW_BLOCKS:
            blocks += [*page["blocks"], {"type": "divider"}]
    return {"type": "home", "blocks": blocks[:-1]}


def with_attachment_inline(
    content: Message, if_cut: str = "The proposal's thread has all of it."
) -> Message:
    """Put the attachment in the text, for where there can't be a file."""
    if content.attachment is None:
        return content
    text, more = content.attachment.text, []
    if len(text) > _BLOCK_SIZE:
        more = [footnote(f"Cut short here. {if_cut}")]
    return replace(content, blocks=(*content.blocks, verbatim(text), *more), attachment=None)


def modal(form: Form, names: Names, context: Json) -> Json:
    inputs = [
        {
            "type": "input",
            "block_id": field.name,
            "label": _plain(field.label, 2000),
            "optional": not field.required,
            "element": {
                "type": "plain_text_input",
                "action_id": field.name,
                "multiline": field.long,
                "max_length": _LONGEST_ANSWER,
                **({"placeholder": _plain(field.example, 150)} if field.example else {}),
            },
        }
        for field in form.fields
    ]
    return {
        "type": "modal",
        "callback_id": FORM,
        "title": _plain(form.title, 24),
        "submit": _plain(form.submit, 24),
        "close": _plain("Back", 24),
        "private_metadata": json.dumps({**context, "command": form.command}),
        "blocks": [*_body(form.blocks, names), *inputs],
    }
