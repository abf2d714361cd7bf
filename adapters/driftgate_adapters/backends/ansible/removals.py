"""What the tasks of a fix remove, and whether that can be undone."""

from collections.abc import Iterable

from driftgate_adapters.backends.ansible.report import Json, Task
from driftgate_core.redaction import Redactor
from driftgate_core.text import some


def _removing(task: Task) -> list[Json]:
    """The task's result, or those of its loop's items, that remove something."""
    parts = task.result.get("items") or [task.result]
    return [part for part in parts if part.get("removes") and _may_act(task, part)]


def _may_act(task: Task, part: Json) -> bool:
    unpreviewed = task.uses_unknown_value or task.skipped_by_check_mode or task.changes_quietly
    return unpreviewed or bool(part.get("changed"))


def removes(task: Task) -> bool:
    return bool(_removing(task)) and not task.start.get("never_runs")


def loses_data(task: Task) -> bool:
    return removes(task) and any(part["removes"] == "data" for part in _removing(task))


def note(task: Task, redactor: Redactor) -> str:
    """Describe what the task removes, using the names in its arguments."""
    names = []
    for part in _removing(task):
        given = part["given"]
        named = given.get("path") or given.get("dest") or given.get("name") or []
        names += named if isinstance(named, list) else [named]
    what = some([redactor.text(name) for name in dict.fromkeys(map(str, names))], 3)
    return f"{task.module}: {what}" if what else task.module


def way_back(tasks: Iterable[Task], redactor: Redactor) -> str:
    names = [f"“{redactor.text(task.name)}”" for task in tasks]
    return f"Only a backup brings back what {some(list(dict.fromkeys(names)), 3)} would remove."
