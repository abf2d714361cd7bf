"""The neutral message for a terminal."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.measure import Measurement
from rich.padding import Padding
from rich.panel import Panel
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from driftgate_adapters.chat import plain
from driftgate_core.messages.message import Block, Layout, Line, Message, Span, Style, Tone

_TONES = {
    Tone.PLAIN: "",
    Tone.INFO: "blue",
    Tone.ATTENTION: "yellow",
    Tone.WORKING: "cyan",
    Tone.GOOD: "green",
    Tone.DANGER: "red",
}
_STYLES = {Style.STRONG: "bold", Style.CODE: "cyan"}
_SIGNS = {"-": "red", "+": "green", "~": "yellow"}
# A list's item that starts with one of these has it as its bullet.
PASSED, WARNED, FAILED = Span("✓"), Span("!"), Span("✗")
_MARKS = {PASSED: "green", WARNED: "yellow", FAILED: "red"}


@dataclass(frozen=True)
class _Trimmed:
    """Removes the trailing spaces that Rich adds, which would end up in pipes and clipboards."""

    content: RenderableType

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for segments in console.render_lines(self.content, options, pad=False):
            while segments and not segments[-1].text.strip(" "):
                segments.pop()
            yield from segments[:-1]
            yield from (Segment(last.text.rstrip(" "), last.style) for last in segments[-1:])
            yield Segment.line()

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement.get(console, options, self.content)


def _line(line: Line, style: str = "") -> Text:
    text = Text(style=style, overflow="fold")
    for span in line:
        if span.style in (Style.WHEN, Style.AGO):
            text.append(f"{datetime.fromisoformat(span.text).astimezone():%-d %b %H:%M:%S %Z}")
        else:
            text.append(plain.span_text(span, {}), _STYLES.get(span.style))
    return text


def _code(content: str) -> RenderableType:
    lines = (Text(line, _SIGNS.get(line.lstrip()[:1], "")) for line in content.split("\n"))
    text = Text("\n", overflow="fold").join(lines)
    return Padding(text, (1, 0, 1, 2), expand=False)


def _block(block: Block) -> RenderableType:
    if block.layout is Layout.CODE:
        return _code("\n".join(span.text for line in block.lines for span in line))
    if block.layout is Layout.LIST:
        table = Table.grid(padding=(0, 1))
        table.add_column(no_wrap=True)
        table.add_column(overflow="fold")
        for line in block.lines:
            if line and line[0] in _MARKS:
                table.add_row(Text(f" {line[0].text}", _MARKS[line[0]]), _line(line[1:]))
            else:
                table.add_row(" •", _line(line))
        return table
    style = "dim" if block.layout is Layout.FOOTNOTE else ""
    return Group(*(_line(line, style) for line in block.lines))


def _parts(message: Message, prefix: str) -> Iterator[RenderableType]:
    if message.title:
        yield Text(message.title, f"bold {_TONES[message.tone]}")
    yield from map(_block, message.blocks)
    if message.attachment:
        yield _code(message.attachment.text)
    buttons = [each for each in message.buttons if not each.form_only]
    if buttons:
        yield Text()
    for button in buttons:
        command = button.typed or re.sub(r" --plan \S+", "", button.command)
        if prefix:
            # A shell would take it for a comment.
            command = re.sub(r"#\d+", r"'\g<0>'", command)
        label = button.label.rstrip("…")
        yield Text.assemble(f"{label}: ", (prefix + command, _TONES[button.tone] or "cyan"))


def card(content: Message) -> RenderableType:
    colour = _TONES[content.tone] or "dim"
    return Panel(message(content), border_style=colour, expand=False)


def reply(content: Message) -> RenderableType:
    """A message in a card's thread."""
    return _Trimmed(Padding(message(content), (0, 0, 0, 2), expand=False))


def message(content: Message, prefix: str = "") -> RenderableType:
    """Render the message. Buttons become commands to type, each after `prefix`."""
    return _Trimmed(Group(*_parts(content, prefix)))
