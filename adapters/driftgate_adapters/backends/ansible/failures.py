"""Telling a real failure that a playbook ignores from a probe whose answer is no."""

from collections.abc import Sequence

from driftgate_adapters.backends.ansible.report import Task
from driftgate_core.redaction import Redactor

# Like commands, these modules can be used either to probe or to change something.
_PROBE_MODULES = {"uri", "wait_for", "wait_for_connection", "ping", "win_uri", "win_wait_for"}


def _is_used(task: Task, later: Sequence[Task]) -> bool:
    """Whether a later task uses this task's result. Printing it doesn't count."""
    name = next(iter(task.start["sets"]), None)
    return any(
        name in each.start["reads"] and (each.module != "debug" or each.is_check)
        for each in later
        if each.host == task.host or task.start.get("shares")
    )


def _is_probing(task: Task, later: Sequence[Task]) -> bool:
    start = task.start
    if task.only_reads or task.module == "include_vars" or start.get("never_runs"):
        return True
    if not (task.is_command or task.module in _PROBE_MODULES) or not any(start["sets"]):
        return False
    declared = start.get("never_changes") or start.get("really_runs")
    # What runs because something changed is a restart or the like, until shown otherwise.
    if start["handler"] or start["follows"]:
        return bool(declared) and _is_used(task, later)
    return bool(declared) or (not start.get("notify") and _is_used(task, later))


def _passed_failed_when(task: Task) -> bool:
    """Whether its `failed_when` looked at the result, and found it good."""
    return task.status == "ok" and bool(task.start.get("judges"))


def probe_failures(tasks: Sequence[Task]) -> set[Task]:
    """Return the tasks whose failure is only a probe's answer. `tasks` must be in run order.

    A rescued task never counts, because the rest of its block was left out.
    """
    return {
        task
        for index, task in enumerate(tasks)
        if task.failed
        and task.status != "failed"
        and (
            (task.is_command and _passed_failed_when(task)) or _is_probing(task, tasks[index + 1 :])
        )
    }


def real_failures(tasks: Sequence[Task]) -> list[Task]:
    """Return the failed tasks that aren't probes, whether or not the run continued."""
    probes = probe_failures(tasks)
    return [
        task
        for task in tasks
        if task.failed and task not in probes and not _passed_failed_when(task)
    ]


def describe(task: Task, redactor: Redactor) -> str:
    """Describe a failure that the playbook ignored or rescued."""
    by = {"failed": "a rescue", "ignored": "ignore_errors"}.get(task.status or "", "failed_when")
    message = f"{task.address(redactor)} failed, and {by} let that pass."
    return f"{message} {task.why_failed(redactor)}".strip()
