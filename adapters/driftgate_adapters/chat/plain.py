"""A message as plain words, for notifications and other places with no formatting."""

from collections.abc import Mapping
from datetime import UTC, datetime

from driftgate_core.messages.message import Line, Message, Span, Style, Tone

ICONS = {
    Tone.PLAIN: "",
    Tone.INFO: "\N{INFORMATION SOURCE}\N{VARIATION SELECTOR-16} ",
    Tone.ATTENTION: "⚠️ ",
    Tone.WORKING: "⏳ ",
    Tone.GOOD: "✅ ",
    Tone.DANGER: "🚨 ",
}
Names = Mapping[str, str]


def span_text(span: Span, names: Names) -> str:
    if span.style in (Style.WHEN, Style.AGO):
        return f"{datetime.fromisoformat(span.text).astimezone(UTC):%-d %b %H:%M} UTC"
    if span.style is Style.LINK:
        return f"{span.text} ({span.url})"
    return names.get(span.text, span.text) if span.style is Style.WHO else span.text


def line_text(line: Line, names: Names) -> str:
    return "".join(span_text(span, names) for span in line)


def summary(message: Message, names: Names) -> str:
    """Return the short text for a notification."""
    if message.push:
        return message.push
    lines = [line_text(line, names) for block in message.blocks[:2] for line in block.lines[:1]]
    return "\n".join(filter(None, [message.title, *lines]))


def accounts_in(message: Message) -> set[str]:
    spans = (span for block in message.blocks for line in block.lines for span in line)
    return {span.text for span in spans if span.style is Style.WHO}
