"""Which addresses a check really compared.

An address is only a name. A task can be skipped, renamed or renumbered, and a loop can lose the
very item that had drift, so each finding has a mark that identifies its task in later runs.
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
    """Identifies a task that had drift. It is stored: all texts but the host are keyed hashes."""

    host: str
    label: str
    subject: str
    # Whether other tasks on the host had its name.
    shared: bool
    includes: list[str]
    # The items of its loop that had drift.
    items: list[str]
    # Whether a fix has since run it successfully.
    applied: bool = False


pin_keys(Mark, "host label subject shared includes items applied")


def _items(task: Task) -> list[Json]:
    return [part for part in task.parts[1:] if not part.get("skipped")]


def _not_compared(mark: Mark, task: Task) -> set[str]:
    """Return the drifted items that the task's loop now skips or no longer has.

    For a task that is a check, a skipped item counts as compared.
    """
    compared = task.parts[1:] if task.is_check else _items(task)
    return set(mark.items) - {part["item"] for part in compared}


class Tasks:
    """The tasks of one run, indexed by host, for matching with stored marks."""

    def __init__(self, tasks: Sequence[Task], redactor: Redactor) -> None:
        self._tasks, self._redactor = tasks, redactor
        self._by_host: defaultdict[str, list[Task]] = defaultdict(list)
        for task in tasks:
            if not task.start["handler"]:
                self._by_host[task.host].append(task)

    def _with_label(self, host: str, label: str) -> list[Task]:
        return [task for task in self._by_host[host] if task.start["label"] == label]

    def _find(self, address: str, mark: Mark) -> Task | None:
        same_name = self._with_label(mark.host, mark.label)
        if len(same_name) == 1 and not mark.shared:
            return same_name[0]
        same_subject = [
            task for task in self._by_host[mark.host] if task.start["subject"] == mark.subject
        ]
        if len(same_subject) == 1:
            return same_subject[0]
        # All the hashes change when their key does, so fall back to the address.
        candidates = same_subject if same_subject or mark.shared else self._by_host[mark.host]
        return next((task for task in candidates if task.address(self._redactor) == address), None)

    def marks(self, earlier: Mapping[str, Mark]) -> dict[str, Mark]:
        """Return a mark for each task that would change something, by address."""
        found = {}
        for task in changes.findings(self._tasks):
            address, start = task.address(self._redactor), task.start
            items = {part["item"] for part in _items(task) if part.get("changed")}
            if (old := earlier.get(address)) and not old.applied:
                items |= _not_compared(old, task)
            shared = len(self._with_label(task.host, start["label"])) > 1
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
        """Return the marks whose task this run carried out. The run must be a real one."""
        failed, found = set(failures.real_failures(self._tasks)), {}
        for address, mark in marks.items():
            task = self._find(address, mark)
            if task is None or task.status != "ok" or task in failed:
                continue
            # In a check, the items can be a guess.
            changed = sum(1 for part in _items(task) if part.get("changed"))
            if not _not_compared(mark, task) or changed >= len(mark.items):
                found[address] = replace(mark, applied=True)
        return found

    def _is_left_out(self, mark: Mark, unpreviewed: Set[Task]) -> bool:
        """Whether a condition that can be trusted keeps the run from getting to the task."""
        tasks = self._by_host[mark.host]
        skips = [
            task for task in tasks if task.start["label"] in mark.includes and task.partly_skipped
        ]
        skips += [task for task in tasks if task.start.get("ends") and task.status is None]
        rescued = any(task.status == "failed" for task in tasks)
        return bool(skips) and unpreviewed.isdisjoint(skips) and not rescued

    def _is_resolved(self, address: str, mark: Mark, unpreviewed: Set[Task]) -> bool:
        """Whether the marked task's drift is gone.

        A skip counts only after a fix ran the task, and so made its condition false. For a task
        that is a check, the condition is what it tests, so a skip always counts.
        """
        task = self._find(address, mark)
        if task is None:
            return mark.applied and self._is_left_out(mark, unpreviewed)
        if task in unpreviewed or task.changed or task.status not in ("ok", "skipped"):
            return False
        answered = task.status == "ok" or (task.is_check and task.ruled_out)
        return mark.applied or (answered and not _not_compared(mark, task))

    def why_not_compared(self, address: str, mark: Mark, unpreviewed: Collection[Task]) -> str:
        """Return why the marked task wasn't compared, as a clause to follow its address."""
        task = self._find(address, mark)
        if task is None:
            if not self._by_host[mark.host]:
                return "whose host the playbook no longer runs on"
            return "which is gone from the playbook, or left out by a tag, an include or meta"
        if task.failed:
            return "which failed in the check"
        if task in unpreviewed:
            return "which check mode can't preview now"
        if task.changed:
            return f"which is now {task.address(self._redactor)}"
        if _not_compared(mark, task):
            return "whose loop skips or no longer has an item that was wrong"
        return "which is skipped now"

    def seen(self, unpreviewed: Collection[Task], marks: Mapping[str, Mark]) -> frozenset[str]:
        unpreviewed_set = set(unpreviewed)
        compared = {
            task.address(self._redactor): task
            for tasks in self._by_host.values()
            for task in tasks
            if task.status == "ok"
            and not task.bookkeeping
            and (task.changed or task not in unpreviewed_set)
        }
        plain = {
            address for address, task in compared.items() if task.changed or address not in marks
        }
        resolved = {
            address
            for address, mark in marks.items()
            if self._is_resolved(address, mark, unpreviewed_set)
        }
        return frozenset(plain | resolved)
