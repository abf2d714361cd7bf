"""Long lists, a page at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from driftgate_core.commands.call import Call
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages.message import Button, Line, Message, bullets, footnote, text
from driftgate_core.messages.reply import Reply
from driftgate_core.text import as_id

T = TypeVar("T")
_PAGE_WHEN_ASKED = 200


@dataclass(frozen=True)
class Page:
    # The command, without `--page`, that lists these items.
    command: str
    number: int
    size: int | None
    wants_json: bool

    @classmethod
    def of(cls, call: Call, *command: str, always: bool = False) -> "Page":
        asked = call.value("page")
        number = as_id(asked or "1")
        if not number:
            raise Refusal(Code.USAGE, "--page takes a number from 1 up.")
        size = call.request.page_size or (_PAGE_WHEN_ASKED if asked or always else None)
        return cls(" ".join(filter(None, command)), number, size, call.request.wants_json)

    @property
    def offset(self) -> int:
        return (self.number - 1) * (self.size or 0)

    @property
    def limit(self) -> int | None:
        """The number of items to fetch: one extra, which shows whether another page follows."""
        return self.size + 1 if self.size else None

    def cut(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.offset :][: self.limit]

    def reply(
        self,
        key: str,
        items: Sequence[T],
        row: Callable[[T], Line],
        view: Callable[[T], Any],
        empty: str,
    ) -> Reply:
        shown = items[: self.size]
        more = len(items) > len(shown)
        if shown:
            blocks = [bullets(map(row, shown))]
        else:
            blocks = [text(empty if self.number == 1 else "The list ends before this page.")]
        buttons = []
        if self.number > 1:
            buttons.append(Button("Previous page", f"{self.command} --page {self.number - 1}"))
        if more:
            buttons.append(Button("Next page", f"{self.command} --page {self.number + 1}"))
        if buttons:
            blocks.append(footnote(f"Page {self.number}"))
        message = Message(key.capitalize(), tuple(blocks), buttons=tuple(buttons))
        following = self.number + 1 if more else None
        listed = [view(each) for each in shown] if self.wants_json else []
        return Reply(message, {key: listed, "next_page": following})
