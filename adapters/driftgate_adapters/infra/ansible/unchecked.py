"""The steps that an apply may take although check mode didn't show them."""

from collections import defaultdict
from collections.abc import Iterable

from driftgate_adapters.infra.ansible.report import Task
from driftgate_core.redaction import Redactor
from driftgate_core.text import one_line, some


def find(tasks: Iterable[Task]) -> list[Task]:
    found = []
    # By host, the variables whose value in check mode says nothing about an apply.
    unreliable: defaultdict[str, set[str]] = defaultdict(lambda: {"ansible_check_mode"})
    changing = set()
    for task in tasks:
        guessed = not unreliable[task.host].isdisjoint(task.start.get("reads", ()))
        blind = (
            task.skipped_by_check_mode
            or task.stumbled
            or task.changes_quietly
            or (task.changed and task.is_command)
            or (guessed and (task.partly_skipped or task.start.get("ends")))
        )
        # In an apply, a probe would see the changes that came before it.
        if blind or guessed or (task.is_probe and task.host in changing):
            unreliable[task.host].update(task.start.get("sets", ()))
        if task.changed and not task.is_probe:
            changing.add(task.host)
        if blind and (task.steers or not task.bookkeeping):
            found.append(task)
    return found


def _why(task: Task) -> str:
    if task.stumbled:
        return ", which failed in the check"
    if task.start.get("ends"):
        return ", which may have ended the check early"
    notify = task.start.get("notify") or []
    handlers = ", ".join([notify] if isinstance(notify, str) else notify)
    return f", which notifies {handlers}" if handlers and not task.changed else ""


def listed(tasks: Iterable[Task], redactor: Redactor) -> tuple[str, ...]:
    """Each step once, with its hosts and with the handlers that it may set off."""
    hosts: defaultdict[str, list[str]] = defaultdict(list)
    for task in tasks:
        where = "one of the hosts" if task.start.get("run_once") else task.host
        hosts[redactor.text(task.name + _why(task))].append(where)
    return tuple(one_line(f"{name} (on {some(sorted(set(on)), 3)})") for name, on in hosts.items())
