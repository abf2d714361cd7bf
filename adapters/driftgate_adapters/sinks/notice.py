"""A message as the plain text that a sink is sent."""

import hashlib
import json
import re
from dataclasses import dataclass, replace
from enum import StrEnum

from driftgate_adapters.chat import plain
from driftgate_core.messages.message import Message, Span, Style, Tone
from driftgate_core.messages.outgoing import Delivery
from driftgate_core.text import clip, one_line

_LONGEST_SUMMARY, _LONGEST_LINE, _MOST_LINES = 200, 250, 40
# In bytes. A subject may take three characters for each, on a line of at most 998.
_LARGEST_SUMMARY = 300
# In bytes of JSON. ntfy has the least room: above 4,096 bytes it makes a file of a message.
_LARGEST_DETAILS = 3400
# The places where a service might see a tag, a mention or a link begin.
_MARKUP = re.compile(r"(?<=<)(?=\S)|(?<=@)(?<!\w@)(?=\w)|(?<=\])(?=\()|(?<=:)(?=//)")
_ZERO_WIDTH_SPACE = "\u200b"


class Event(StrEnum):
    ROUTINE = "routine"
    OPENED = "opened"
    RESOLVED = "resolved"


@dataclass(frozen=True)
class Notice:
    event: Event
    tone: Tone
    # The incident's key. A routine message has one of its own, which a retry keeps.
    key: str
    summary: str
    details: tuple[str, ...]
    link: str

    @property
    def body(self) -> str:
        """The link and then the details, so that a service which cuts the end keeps the link."""
        return "\n".join(filter(None, [self.link, *self.details])) or self.summary

    def plainer_forms(self) -> list["Notice"]:
        """Return what to try if this is refused. The last has none of the message's own text."""
        what = "An incident is resolved" if self.event is Event.RESOLVED else "There is a message"
        short = replace(self, details=())
        return [short, replace(short, summary=f"driftgate: {what}. See its card in chat.")]


def notice_of(delivery: Delivery, link: str, names: plain.Names, *, exact: bool) -> Notice:
    """Return the notice. Unless it is to be `exact`, what could become markup is broken up."""

    def inert(text: str) -> str:
        return text if exact else _MARKUP.sub(_ZERO_WIDTH_SPACE, text)

    def shown(span: Span) -> str:
        if span.style is Style.LINK:
            return f"{inert(span.text)} ({span.url})"
        return inert(plain.span_text(span, names))

    message = delivery.message
    lines = [inert(one_line(message.title))]
    for line in (line for block in message.blocks for line in block.lines):
        text = "".join(map(shown, line))
        # Half a link leads nowhere.
        has_link = any(span.style is Style.LINK for span in line)
        lines += [text] if has_link else [clip(each, _LONGEST_LINE) for each in text.splitlines()]
    lines = [line for line in lines if line.strip()]
    summary = inert(one_line(message.push)) or next(iter(lines), "driftgate")
    fitting = summary.encode()[:_LARGEST_SUMMARY].decode(errors="ignore")
    summary = clip(summary, min(_LONGEST_SUMMARY, len(fitting)))
    return Notice(
        event=_event(message),
        tone=message.tone,
        key=_safe_key(message.incident.key if message.incident else delivery.nonce),
        summary=summary,
        details=_fitted([line for line in lines if line != summary]),
        link=link,
    )


def _event(message: Message) -> Event:
    if message.incident is None:
        return Event.ROUTINE
    return Event.RESOLVED if message.incident.resolved else Event.OPENED


def _safe_key(key: str) -> str:
    """Return the key, or its hash if it wouldn't fit every service's field and a URL's path."""
    fits = re.fullmatch(r"\w[\w.:-]{0,99}", key, re.A)
    return key if fits else f"driftgate-{hashlib.sha256(key.encode()).hexdigest()}"


def _fitted(lines: list[str]) -> tuple[str, ...]:
    size = 0
    for index, line in enumerate(lines):
        size += len(json.dumps(line))
        if size > _LARGEST_DETAILS or index == _MOST_LINES:
            return (*lines[:index], "The rest is on the card.")
    return tuple(lines)
