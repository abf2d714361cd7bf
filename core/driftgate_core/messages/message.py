"""The platform-neutral message. Its text is never markup: only a span's style sets its look."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from driftgate_core.text import one_line, printable


class Style(StrEnum):
    PLAIN = "plain"
    STRONG = "strong"
    CODE = "code"
    # An account or group, shown by name where the platform knows it. It never pings.
    WHO = "who"
    # An ISO 8601 time, shown in the reader's zone.
    WHEN = "when"
    # The same, shown as "4 minutes ago" on a platform that keeps that up to date.
    AGO = "ago"
    # Only for a host that the configuration names, or an address from a service that it names.
    LINK = "link"


@dataclass(frozen=True)
class Span:
    text: str
    style: Style = Style.PLAIN
    url: str = ""


Line = tuple[Span, ...]
Part = str | Span | Iterable[Span]


class Layout(StrEnum):
    TEXT = "text"
    LIST = "list"
    CODE = "code"
    FOOTNOTE = "footnote"


@dataclass(frozen=True)
class Block:
    layout: Layout
    lines: tuple[Line, ...]


class Tone(StrEnum):
    PLAIN = "plain"
    INFO = "info"
    ATTENTION = "attention"
    WORKING = "working"
    GOOD = "good"
    DANGER = "danger"


@dataclass(frozen=True)
class Button:
    """A button. Clicking it is the same as typing its command."""

    label: str
    command: str
    tone: Tone = Tone.PLAIN
    # What to type instead, where there are no buttons and the command alone isn't enough.
    typed: str = ""
    # It only opens a form, so it is left out where there are no buttons.
    form_only: bool = False


@dataclass(frozen=True)
class Attachment:
    name: str
    text: str


@dataclass(frozen=True)
class IncidentEvent:
    """Tells a sink that a message opens an incident, or resolves the one with the same key."""

    key: str
    resolved: bool = False


@dataclass(frozen=True)
class Message:
    title: str = ""
    blocks: tuple[Block, ...] = ()
    tone: Tone = Tone.PLAIN
    buttons: tuple[Button, ...] = ()
    attachment: Attachment | None = None
    # Accounts and groups to notify. Nothing else in a message can notify anyone.
    ping: tuple[str, ...] = ()
    # What the title is about, without the state, which changes. It names the message's thread.
    topic: str = ""
    # The text of a phone's notification, where the title alone wouldn't say enough.
    push: str = ""
    incident: IncidentEvent | None = None


@dataclass(frozen=True)
class Field:
    """A form's field. Its answer becomes the command's parameter of the same name."""

    name: str
    label: str
    required: bool = True
    long: bool = False
    example: str = ""


@dataclass(frozen=True)
class Form:
    """A form that asks for the rest of a command, on platforms that have forms."""

    title: str
    submit: str
    command: str
    blocks: tuple[Block, ...]
    fields: tuple[Field, ...]


def strong(text: str) -> Span:
    return Span(one_line(text), Style.STRONG)


def code(text: str) -> Span:
    return Span(one_line(text), Style.CODE)


def who(account: str) -> Span:
    return Span(account, Style.WHO if ":" in account else Style.PLAIN)


def link(text: str, url: str) -> Span:
    """Return a link, or plain text if a platform might take part of the URL for markup."""
    is_safe = re.fullmatch(r"https?://[\w.:-]+/[\w./~%?#&=+,;:-]*", url, re.A)
    return Span(one_line(text), Style.LINK, url) if is_safe else Span(one_line(text))


def when(moment: datetime) -> Span:
    return Span(moment.isoformat(timespec="seconds"), Style.WHEN)


def ago(moment: datetime) -> Span:
    return Span(moment.isoformat(timespec="seconds"), Style.AGO)


def line(*parts: Part) -> Line:
    spans: list[Span] = []
    for part in parts:
        if isinstance(part, str):
            spans.append(Span(one_line(part)))
        elif isinstance(part, Span):
            spans.append(part)
        else:
            spans.extend(part)
    return tuple(span for span in spans if span.text)


def joined(spans: Iterable[Span], separator: str = ", ") -> Line:
    return line(*(part for span in spans for part in (separator, span)))[1:]


def text(*parts: Part) -> Block:
    return Block(Layout.TEXT, (line(*parts),))


def footnote(*parts: Part) -> Block:
    return Block(Layout.FOOTNOTE, (line(*parts),))


def bullets(lines: Iterable[Line]) -> Block:
    return Block(Layout.LIST, tuple(lines))


def first_of(lines: Sequence[Line], most: int, out_of: int = 0) -> list[Line]:
    """Return the first lines, and count the rest. With `out_of`, the rest needn't be given."""
    if (total := out_of or len(lines)) <= most:
        return list(lines)
    return [*lines[:most], line(f"and {total - most:,} more")]


def section(title: str, lines: Sequence[Line], most: int) -> list[Block]:
    """Return a heading and a list, or nothing if the list is empty."""
    return [text(strong(title)), bullets(first_of(lines, most))] if lines else []


def verbatim(content: str) -> Block:
    return Block(Layout.CODE, ((Span(printable(content)),),))


def say(*parts: Part, tone: Tone = Tone.PLAIN) -> Message:
    return Message(blocks=(text(*parts),), tone=tone)
