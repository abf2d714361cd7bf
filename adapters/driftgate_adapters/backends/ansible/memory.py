"""What is kept of a playbook between runs: the work left undone, and its findings' marks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from driftgate_adapters.backends.ansible.compared import Mark
from driftgate_adapters.backends.ansible.undone import Undone, note_on_steps
from driftgate_adapters.stored_keys import from_stored, to_stored
from driftgate_core.model.plan import Change
from driftgate_core.ports.backend import Memory

# The keys of a memo. A target of another kind has memos of its own beside these.
_UNDONE, _MARK = "ansible_undone", "ansible_mark"


@dataclass
class RememberedWork:
    undone: list[Undone] = field(default_factory=list)
    # What the target's other playbooks left undone.
    from_other_playbooks: list[Change] = field(default_factory=list)
    # The addresses of work that was undone until a run did it.
    done: set[str] = field(default_factory=set)
    marks: dict[str, Mark] = field(default_factory=dict)
    # The addresses of the target's open findings.
    reported: set[str] = field(default_factory=set)


def _undone_in(memo: Mapping[str, Any]) -> list[Undone]:
    return [from_stored(Undone, each) for each in memo[_UNDONE]]


class PlaybookMemory:
    """Stores one playbook's undone work and marks between runs.

    `playbook` tells it from the target's other playbooks, and is empty for an `ansible` target's
    own. `remedy` is a sentence on how to run that playbook.
    """

    def __init__(self, memory: Memory, playbook: str = "", remedy: str = "") -> None:
        self._memory, self.playbook, self._remedy = memory, playbook, remedy
        self._stored: dict[str, dict[str, Any]] = {}

    async def _reported(self) -> set[str]:
        return {finding.address for finding in await self._memory.open_findings()}

    async def recall(self) -> RememberedWork:
        found, self._stored = RememberedWork(reported=await self._reported()), {}
        for address, memo in sorted((await self._memory.recall()).items()):
            data = memo.data
            if memo.dismissed:
                continue
            if _MARK in data and not self.playbook:
                found.marks[address] = from_stored(Mark, data[_MARK])
            elif _UNDONE not in data:
                continue
            elif not data[_UNDONE]:
                found.done.add(address)
            elif data["playbook"] == self.playbook:
                found.undone += _undone_in(data)
                self._stored[address] = data
            else:
                steps = [work for work in _undone_in(data) if work.is_step]
                note = f"an earlier run left it undone. {data['remedy']}"
                note = note_on_steps(steps) if steps else note
                found.from_other_playbooks.append(Change.left_undone(address, note))
        return found

    async def prune(self, drifted: Iterable[str] = ()) -> None:
        """Forget what was dismissed, and what no finding needs any more."""
        needed = {*drifted, *await self._reported()}
        obsolete = [
            address
            for address, memo in (await self._memory.recall()).items()
            if memo.data.keys() & {_UNDONE, _MARK}
            and (memo.dismissed or not (memo.data.get(_UNDONE) or address in needed))
        ]
        await self._memory.remember(dict.fromkeys(obsolete))

    async def save_marks(self, marks: Mapping[str, Mark]) -> None:
        """Store the marks, but only for a target's own playbook: no other has drift findings."""
        if not self.playbook:
            await self._memory.remember(
                {address: {_MARK: to_stored(mark)} for address, mark in marks.items()}
            )

    def _memo(self, undone: Sequence[Undone]) -> dict[str, Any]:
        entries = [to_stored(each) for each in undone]
        return {_UNDONE: entries, "playbook": self.playbook, "remedy": self._remedy}

    async def save_undone(self, undone: Iterable[Undone]) -> None:
        """Replace the stored undone work. Work that is no longer in it is recorded as done."""
        grouped: defaultdict[str, list[Undone]] = defaultdict(list)
        for each in dict.fromkeys(undone):
            grouped[each.address(self.playbook)].append(each)
        memos = {address: self._memo(grouped[address]) for address in {*self._stored, *grouped}}
        changed = {
            address: memo for address, memo in memos.items() if memo != self._stored.get(address)
        }
        await self._memory.remember(changed)
        self._stored = memos
