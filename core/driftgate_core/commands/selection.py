"""What the words of `mute`, `snooze` or `unmute` name, each word and target judged on its own.

Unlike `several.for_each`, all of it is then done at once, with one message and one new plan.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from driftgate_core.commands import several
from driftgate_core.commands.call import Call
from driftgate_core.commands.refusals import audit_refusal
from driftgate_core.commands.roles import require_operator_for
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages.reply import Reply, refused
from driftgate_core.model.finding import Finding
from driftgate_core.model.suppression import Suppression

T = TypeVar("T", Finding, Suppression)


@dataclass
class Selection(Generic[T]):
    call: Call
    verb: str
    # Both by the word as it was typed. A target that is refused within a word counts as a word.
    accepted: dict[str, list[T]] = field(default_factory=dict)
    refusals: dict[str, tuple[Call, Refusal]] = field(default_factory=dict)

    @property
    def items(self) -> list[T]:
        named = (item for items in self.accepted.values() for item in items)
        return list({(item.target, item.address): item for item in named}.values())

    async def reply(self, answer: Callable[[Sequence[T]], Reply]) -> Reply:
        """Return the answer once the work is done. `answer` describes any part of it."""
        # One word can name thousands of findings.
        replies = {
            word: await asyncio.to_thread(answer, items) for word, items in self.accepted.items()
        }
        for word, (call, refusal) in self.refusals.items():
            await audit_refusal(call, self.verb, refusal)
            replies[word] = refused(refusal)
        if len(replies) == 1 and len(self.call.args["finding"]) == 1:
            return await asyncio.to_thread(answer, self.items)
        typed = {word.casefold(): at for at, word in enumerate(self.call.args["finding"])}
        in_order = sorted(replies, key=lambda word: typed.get(word.casefold(), len(typed)))
        combined = several.combined({word: replies[word] for word in in_order})
        return replace(combined, announced=not self.refusals)


async def select(
    call: Call, verb: str, find: Callable[[Call, str], Awaitable[list[T]]]
) -> Selection[T]:
    """Find what each word names. A lone word that is wholly refused raises its refusal."""
    selection = Selection[T](call, verb)
    words = call.args["finding"]
    if alone := len(words) == 1:
        named = {words[0]: await find(call, words[0])}
    else:
        named = await _find_each(selection, several.distinct_words(call, "finding"), find)
    for word, items in named.items():
        refusals = _forbidden(call, verb, items)
        if allowed := [item for item in items if item.target not in refusals]:
            selection.accepted[word] = allowed
            selection.refusals |= {name or "No target": each for name, each in refusals.items()}
            continue
        about, refusal = selection.refusals[word] = next(iter(refusals.values()))
        if alone:
            call.about = about.about
            raise refusal
    return selection


async def _find_each(
    selection: Selection[T], words: Sequence[str], find: Callable[[Call, str], Awaitable[list[T]]]
) -> dict[str, list[T]]:
    named = {}
    for word in words:
        single = selection.call.with_args(finding=[word])
        try:
            named[word] = await find(single, word)
        except Refusal as refusal:
            if refusal.code is Code.STORE:
                raise
            selection.refusals[word] = single, refusal
    return named


def _forbidden(call: Call, verb: str, items: Sequence[T]) -> Mapping[str, tuple[Call, Refusal]]:
    refusals = {}
    for name in dict.fromkeys(item.target for item in items):
        single = call.with_args()
        try:
            require_operator_for(single, name, verb)
        except Refusal as refusal:
            refusals[name] = single, refusal
    return refusals
