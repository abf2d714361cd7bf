"""Which addresses a check really compared.

An address is only a name. A task can be skipped, renamed or renumbered, and a loop can lose the
very item that was wrong, so each finding has a mark by which its task is known again.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from driftgate_adapters.backends.ansible import changes, failures
from driftgate_adapters.backends.ansible.report import Json, Task
from driftgate_adapters.stored_keys import pin_keys
from driftgate_core.redaction import Redactor


@dataclass(frozen=True)
class Mark:
    """A task that was seen wrong. It is stored: all its texts but the host are keyed hashes."""

    host: str
    label: str
    subject: str
    # Whether other tasks on the host had its name.
    shared: bool
    includes: list[str]
    # The items of its loop that were wrong.
    items: list[str]
    # A fix has run it since, with success.
    applied: bool = False


pin_keys(Mark, "host label subject shared includes items applied")


def _items(task: Task) -> list[Json]:
    return [part for part in task.parts[1:] if not part.get("skipped")]


def _not_compared(mark: Mark, task: Task) -> set[str]:
    """The wrong items that its loop skips or no longer has. A check's skip is its answer."""
    compared = task.parts[1:] if task.is_check else _items(task)
    return set(mark.items) - {part["item"] for part in compared}


class Tasks:
    """Those of one run, by host and by name."""

    def __init__(self, tasks: Sequence[Task], redactor: Redactor) -> None:
        self._tasks, self._redactor = tasks, redactor
        self._on: defaultdict[str, list[Task]] = defaultdict(list)
        for task in tasks:
            if not task.start["handler"]:
                self._on[task.host].append(task)

    def _called(self, host: str, label: str) -> list[Task]:
        return [task for task in self._on[host] if task.start["label"] == label]

    def _find(self, address: str, mark: Mark) -> Task | None:
        called = self._called(mark.host, mark.label)
        if len(called) == 1 and not mark.shared:
            return called[0]
        alike = [task for task in self._on[mark.host] if task.start["subject"] == mark.subject]
        if len(alike) == 1:
            return alike[0]
        # The hashes are all new once the key that signs them is.
        named = alike if alike or mark.shared else self._on[mark.host]
        return next((task for task in named if task.address(self._redactor) == address), None)

    def marks(self, earlier: Mapping[str, Mark]) -> dict[str, Mark]:
        """For the tasks that would change something."""
        found = {}
        for task in changes.drifted(self._tasks):
            address, start = task.address(self._redactor), task.start
            items = {part["item"] for part in _items(task) if part.get("changed")}
            if (old := earlier.get(address)) and not old.applied:
                items |= _not_compared(old, task)
            shared = len(self._called(task.host, start["label"])) > 1
            found[address] = Mark(
                task.host,
                start["label"],
                start["subject"],
                shared,
                start["includes"],
                sorted(items),
            )
        return found

    def applied(self, marks: Mapping[str, Mark]) -> dict[str, Mark]:
        """Those whose task this run, a real one, has carried out."""
        failed, found = set(failures.of_work(self._tasks)), {}
        for address, mark in marks.items():
            task = self._find(address, mark)
            if task is None or task.status != "ok" or task in failed:
                continue
            # In a check, the items can be a guess.
            changed = sum(1 for part in _items(task) if part.get("changed"))
            if not _not_compared(mark, task) or changed >= len(mark.items):
                found[address] = replace(mark, applied=True)
        return found

    def _is_left_out(self, mark: Mark, blind: Set[Task]) -> bool:
        """Whether a condition that can be trusted keeps the run from getting to the task."""
        tasks = self._on[mark.host]
        gates = [it for it in tasks if it.start["label"] in mark.includes and it.partly_skipped]
        gates += [it for it in tasks if it.start.get("ends") and it.status is None]
        rescued = any(task.status == "failed" for task in tasks)
        return bool(gates) and blind.isdisjoint(gates) and not rescued

    def _is_right(self, address: str, mark: Mark, blind: Set[Task]) -> bool:
        """A skip counts only after a fix ran the task, and so made its condition false.

        The condition of a check is the very thing that it asks, so there a skip always counts.
        """
        task = self._find(address, mark)
        if task is None:
            return mark.applied and self._is_left_out(mark, blind)
        if task in blind or task.changed or task.status not in ("ok", "skipped"):
            return False
        answered = task.status == "ok" or (task.is_check and task.ruled_out)
        return mark.applied or (answered and not _not_compared(mark, task))

    def why_unseen(self, address: str, mark: Mark, blind: Collection[Task]) -> str:
        """For a task that was seen neither right nor wrong. It reads on from the address."""
        task = self._find(address, mark)
        if task is None:
            if not self._on[mark.host]:
                return "whose host the playbook no longer runs on"
            return "which is gone from the playbook, or left out by a tag, an include or meta"
        if task.failed:
            return "which failed in the check"
        if task in blind:
            return "which check mode can't preview now"
        if task.changed:
            return f"which is now {task.address(self._redactor)}"
        if _not_compared(mark, task):
            return "whose loop skips or no longer has an item that was wrong"
        return "which is skipped now"

    def seen(self, blind: Collection[Task], marks: Mapping[str, Mark]) -> frozenset[str]:
        unsure = set(blind)
        compared = {
            task.address(self._redactor): task
            for tasks in self._on.values()
            for task in tasks
            if task.status == "ok" and not task.bookkeeping and (task.changed or task not in unsure)
        }
        plain = {address for address, it in compared.items() if it.changed or address not in marks}
        right = {address for address, it in marks.items() if self._is_right(address, it, unsure)}
        return frozenset(plain | right)
