"""Reading a check-mode run into a survey."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from driftgate_adapters.infra.ansible import changes, unchecked
from driftgate_adapters.infra.ansible.report import SEPARATOR, Task
from driftgate_core.digest import Digester
from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from driftgate_core.model.plan import Action, Cause, Change, Plan
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.redaction import Redactor
from driftgate_core.text import count, one_line, some

_WAY_BACK = (
    "There is no automatic revert. The receipt keeps the overwritten lines, except secrets.",
)


def drifted(tasks: Iterable[Task]) -> list[Task]:
    return [it for it in tasks if it.changed and not it.start["handler"] and not it.bookkeeping]


def reaching(tasks: Sequence[Task], among: Iterable[Task], hosts: set[str]) -> list[Task]:
    """Those `among` the tasks that a run on these hosts takes: `run_once` moves to one of them."""
    plays = {task.start.get("play") for task in tasks if task.host in hosts}
    return [
        task
        for task in among
        if task.host in hosts or (task.start.get("run_once") and task.start["play"] in plays)
    ]


def _names(addresses: Sequence[str], host: str) -> bool:
    return any(address.startswith(one_line(host + SEPARATOR)) for address in addresses)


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
    blind = unchecked.find(tasks)
    tasks = sorted(tasks, key=lambda task: task.host)
    differing = drifted(tasks)
    if only:
        chosen = {host for host in {it.host for it in tasks} if _names(only, host)}
        differing = [task for task in differing if task.host in chosen]
    skipped = {id(task) for task in blind if not task.changed}
    looked = [it for it in tasks if it.status and not it.bookkeeping and id(it) not in skipped]
    # A skip is an answer only beside something that did look.
    covered = any(task.status == "ok" for task in looked)
    seen = frozenset(task.address(redactor) for task in looked if covered)
    hosts = {task.host for task in differing}
    running = [task for task in tasks if task.host in hosts]
    unforeseen = reaching(tasks, blind, hosts)
    steps = unchecked.listed(unforeseen, redactor)
    handlers = [task.address(redactor) for task in running if task.start["handler"]]
    called = [task for task in running if task.start["handler"] and task.changed]
    delegates = {it for task in (*differing, *unforeseen, *called) for it in task.delegates} - hosts
    also = f" Some tasks act on {redactor.text(some(sorted(delegates)))}." if delegates else ""
    plan = Plan(
        changes=tuple(changes.describe(task, redactor, digest) for task in differing),
        envelope=Envelope(Reversibility.RECOVERABLE, _impact(len(hosts | delegates), max_hosts)),
        digest=digest(
            code,
            max_hosts,
            [changes.material(task, "before", "after") for task in differing],
            [(task.host, task.name, task.start.get("where")) for task in running],
            steps,
        ),
        tool="Ansible",
        revert=_WAY_BACK,
        unchecked=steps,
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
        gaps=(
            *map(Gap, unchecked.listed(blind, redactor)),
            *(Gap.failure(one_line(host), why) for host, why in sorted(problems.items())),
        ),
    )
