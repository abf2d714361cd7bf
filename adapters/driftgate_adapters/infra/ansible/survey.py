"""Reading a check-mode run into a survey."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from driftgate_adapters.infra.ansible import changes
from driftgate_adapters.infra.ansible.report import SEPARATOR, Task
from driftgate_core.digest import Digester
from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from driftgate_core.model.plan import Action, Cause, Change, Plan, Survey
from driftgate_core.redaction import Redactor
from driftgate_core.text import count, one_line, some

_WAY_BACK = (
    "There is no automatic revert. The receipt keeps the overwritten lines, except secrets.",
)


def drifted(tasks: Iterable[Task]) -> list[Task]:
    return [it for it in tasks if it.changed and not it.start["handler"] and not it.bookkeeping]


def _not_previewed(tasks: Iterable[Task]) -> list[Task]:
    """The tasks that may do something in an apply that check mode didn't show."""
    found = []
    # By host, the variables whose value in check mode says nothing about an apply.
    unreliable: defaultdict[str, set[str]] = defaultdict(lambda: {"ansible_check_mode"})
    for task in tasks:
        words = set(re.findall(r"\w+", " ".join(task.start.get("when", ()))))
        if (
            task.skipped_by_check_mode
            or task.status in ("ignored", "failed")
            or (task.status == "skipped" and words & unreliable[task.host])
            or (task.changed and task.is_command)
        ):
            unreliable[task.host].add(str(task.start.get("register")))
            if not task.bookkeeping or "include" in task.start["action"]:
                found.append(task)
    return found


def _listed(tasks: Iterable[Task], redactor: Redactor) -> tuple[str, ...]:
    """Each step once, with its hosts and with the handlers that it may set off."""
    hosts: defaultdict[str, list[str]] = defaultdict(list)
    for task in tasks:
        notify = task.start.get("notify") or []
        handlers = ", ".join([notify] if isinstance(notify, str) else notify)
        also = f", which notifies {handlers}" if handlers and not task.changed else ""
        hosts[redactor.text(task.name + also)].append(task.host)
    return tuple(one_line(f"{name} (on {some(sorted(on), 3)})") for name, on in hosts.items())


def _impact(hosts: int, most: int) -> Impact:
    if hosts > most:
        return Impact.FLEET
    return Impact.SERVICE if hosts == 1 else Impact.TENANT


def read(
    tasks: Sequence[Task],
    problems: Mapping[str, str],
    *,
    code: Any,
    max_hosts: int,
    only: Sequence[str],
    redactor: Redactor,
    digest: Digester,
) -> Survey:
    """`tasks` are those of the hosts that got to the end. `code` is what else the digest covers."""
    tasks = sorted(tasks, key=lambda task: task.host)
    blind, differing = _not_previewed(tasks), drifted(tasks)
    skipped = {id(task) for task in blind if not task.changed}
    seen = frozenset(
        task.address(redactor)
        for task in tasks
        if task.status and not task.bookkeeping and id(task) not in skipped
    )
    hosts = {task.host for task in differing}
    running = [task for task in tasks if task.host in hosts]
    unchecked = _listed((task for task in blind if task.host in hosts), redactor)
    handlers = [task.address(redactor) for task in running if task.start["handler"]]
    acting = [task for task in [*differing, *blind] if task.host in hosts]
    delegates = {str(it) for task in acting if (it := task.result.get("delegate"))} - hosts
    also = f" Some tasks act on {redactor.text(some(sorted(delegates)))}." if delegates else ""
    plan = Plan(
        changes=tuple(changes.describe(task, redactor, digest) for task in differing),
        envelope=Envelope(Reversibility.RECOVERABLE, _impact(len(hosts | delegates), max_hosts)),
        digest=digest(
            code,
            max_hosts,
            [changes.material(task, "before", "after") for task in differing],
            [(task.host, task.name, task.start.get("where")) for task in running],
            unchecked,
        ),
        tool="Ansible",
        revert=_WAY_BACK,
        unchecked=unchecked,
        side_effects=tuple(Change(it, Action.INVOKE, Cause.KNOCK_ON, "") for it in handlers),
        only=tuple(only),
        reach=one_line(
            f"The whole playbook runs on {count(len(hosts), 'host')}: "
            f"{some(sorted(hosts), 10)}.{also}"
        ),
    )
    return Survey(
        plan=plan if differing else None,
        seen=seen,
        unchecked=_listed(blind, redactor),
        missed={one_line(host + SEPARATOR): why for host, why in sorted(problems.items())},
    )
