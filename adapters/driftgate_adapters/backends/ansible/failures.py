"""Telling a failure that a playbook lets pass from a probe whose answer is no."""

from collections.abc import Sequence

from driftgate_adapters.backends.ansible.report import Task
from driftgate_core.redaction import Redactor

# Besides commands, these can be there to ask or to act.
_MAY_ASK = {"uri", "wait_for", "wait_for_connection", "ping", "win_uri", "win_wait_for"}


def _is_used(task: Task, later: Sequence[Task]) -> bool:
    """Printing a result isn't using it."""
    name = next(iter(task.start["sets"]), None)
    return any(
        name in each.start["reads"] and (each.module != "debug" or each.is_check)
        for each in later
        if each.host == task.host or task.start.get("shares")
    )


def _asks(task: Task, later: Sequence[Task]) -> bool:
    start = task.start
    if task.only_reads or task.module == "include_vars" or start.get("never_runs"):
        return True
    if not (task.is_command or task.module in _MAY_ASK) or not any(start["sets"]):
        return False
    declared = start.get("never_changes") or start.get("really_runs")
    # What runs because something changed is a restart or the like, until shown otherwise.
    if start["handler"] or start["follows"]:
        return bool(declared) and _is_used(task, later)
    return bool(declared) or (not start.get("notify") and _is_used(task, later))


def _is_judged(task: Task) -> bool:
    """Whether its `failed_when` looked at the result, and found it good."""
    return task.status == "ok" and bool(task.start.get("judges"))


def answers(tasks: Sequence[Task]) -> set[Task]:
    """The tasks, in the order in which they ran, whose failure is only what they found out.

    A rescued one never is, since the rest of its block was left out.
    """
    return {
        task
        for place, task in enumerate(tasks)
        if task.failed
        and task.status != "failed"
        and ((task.is_command and _is_judged(task)) or _asks(task, tasks[place + 1 :]))
    }


def of_work(tasks: Sequence[Task]) -> list[Task]:
    """The tasks that were there to do something and failed, whether or not the run went on."""
    asked = answers(tasks)
    return [it for it in tasks if it.failed and it not in asked and not _is_judged(it)]


def describe(task: Task, redactor: Redactor) -> str:
    """For one that the playbook let pass."""
    by = {"failed": "a rescue", "ignored": "ignore_errors"}.get(task.status or "", "failed_when")
    said = f"{task.address(redactor)} failed, and {by} let that pass. {task.why_failed(redactor)}"
    return said.strip()
