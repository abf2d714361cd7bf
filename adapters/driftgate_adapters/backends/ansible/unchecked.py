"""The steps that an apply may take although check mode didn't show them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set

from driftgate_adapters.backends.ansible import failures
from driftgate_adapters.backends.ansible.report import Task
from driftgate_core.redaction import Redactor
from driftgate_core.text import one_line, some


def find(tasks: Sequence[Task], *, for_scan: bool = False) -> list[Task]:
    """Return the tasks that check mode couldn't preview, and set each task's `guessed` flags.

    The tasks must be in the order in which they ran: one host's result can reach another.
    `for_scan` overlooks the changes of ignored tasks. They never go away, so whatever depends on a
    later probe would never count as compared.
    """
    found = []
    # By host, the variables whose value in check mode says nothing about an apply.
    unreliable = {task.host: {"ansible_check_mode"} for task in tasks}
    # Those of them that don't even tell how things are now, as a probe's result does.
    unknown = {host: set(names) for host, names in unreliable.items()}
    changing, probe_failures = set[str](), failures.probe_failures(tasks)
    for task in tasks:
        reads, sets = set(task.start.get("reads", ())), task.start.get("sets", ())
        sources = unreliable if "hostvars" in reads else [task.host]
        task.guessed = any(reads & unreliable[host] for host in sources)
        task.uses_unknown_value = any(reads & unknown[host] for host in sources)
        unanswered = (
            task.uses_unknown_value
            or task.skipped_by_check_mode
            or (task.failed and task not in probe_failures)
            or task.changes_quietly
            or (task.changed and task.is_command)
        )
        is_unpreviewed = task.guessed or unanswered
        hosts = set(unreliable) if task.start.get("shares") else {task.host}
        # In an apply, a probe would see the changes that came before it.
        probes = task.is_probe and not task.ruled_out
        if is_unpreviewed or (probes and not changing.isdisjoint({*hosts, *task.delegates})):
            for host in hosts:
                unreliable[host].update(sets)
                unknown[host].update(sets if unanswered else ())
        elif len(hosts) == 1 and not task.partly_skipped:
            unreliable[task.host].difference_update(sets)
            unknown[task.host].difference_update(sets)
        overlooked = task.is_probe or task.is_inert or (for_scan and task.is_ignored)
        if task.changed and not overlooked:
            changing.update([task.host, *task.delegates])
        # An exit code is a command's answer. A module that failed has compared nothing.
        broke = task.failed and not (task.is_command and task in probe_failures)
        if broke or (is_unpreviewed and (task.controls_flow or not task.bookkeeping)):
            found.append(task)
    return sorted(found, key=lambda task: task.host)


def reaching(tasks: Sequence[Task], among: Iterable[Task], hosts: Set[str]) -> list[Task]:
    """Return the tasks of `among` that run on these hosts. `run_once` moves to one of them."""
    plays = {task.play for task in tasks if task.host in hosts}
    return [
        task
        for task in among
        if task.host in hosts or (task.start.get("run_once") and task.play in plays)
    ]


def _why(task: Task) -> str:
    if task.failed:
        return ", which failed in the check"
    if task.start.get("ends"):
        return ", which may have ended the check early"
    notify = task.start.get("notify") or []
    handlers = ", ".join([notify] if isinstance(notify, str) else map(str, notify))
    clauses = [f"can only be checked after “{task.awaits}”"] if task.awaits else []
    if handlers and not task.changed:
        clauses.append(f"notifies {handlers}")
    return f", which {' and '.join(clauses)}" if clauses else ""


def _described(task: Task) -> str:
    """Describe a task. A failed assert's name alone would read as if it were true."""
    if task.failed and task.module == "assert":
        return f"the assert “{task.name}”, which fails, though the playbook goes on"
    return task.name + _why(task)


def listed(tasks: Iterable[Task], redactor: Redactor) -> tuple[str, ...]:
    """Describe each step once, with its hosts and the handlers that it may notify."""
    hosts: defaultdict[str, list[str]] = defaultdict(list)
    for task in tasks:
        where = "one of the hosts" if task.start.get("run_once") else task.host
        hosts[redactor.text(_described(task))].append(where)
    return tuple(one_line(f"{name} (on {some(sorted(set(on)), 3)})") for name, on in hosts.items())
