"""What it takes to run a playbook on only some of the hosts that were checked."""

from collections.abc import Iterable, Sequence
from typing import Any

from driftgate_adapters.backends.ansible import changes, unchecked
from driftgate_adapters.backends.ansible.report import Report, Task
from driftgate_adapters.backends.ansible.run import failure
from driftgate_core.errors import BackendError
from driftgate_core.redaction import Redactor
from driftgate_core.text import some


def _differences(tasks: Iterable[Task]) -> list[Any]:
    differing = sorted(changes.drifted(tasks), key=lambda task: task.host)
    return [changes.digest_values(task, "before", "after") for task in differing]


def unpreviewed(report: Report, hosts: list[str]) -> list[Task]:
    return unchecked.reaching(report.tasks, unchecked.find(report.tasks), set(hosts))


def limit_for(hosts: list[str], report: Report, checked_with: Sequence[str]) -> Sequence[str]:
    """Return the limit for these hosts. Ansible refuses one with no inventory host in it."""
    if not report.candidates or not report.implicit.issuperset(hosts):
        return hosts
    if report.hosts == set(hosts):
        return checked_with
    raise BackendError(
        "Nothing was run: Ansible can't run on localhost alone unless the inventory lists it. "
        "Add it, with ansible_connection=local."
    )


def require_same(whole: Report, limited: Report, hosts: list[str], redactor: Redactor) -> None:
    """Raise unless the check of these hosts alone shows what the whole check showed for them."""
    if others := sorted(limited.hosts - set(hosts)):
        raise BackendError(
            f"Nothing was run: a limit of {some(hosts)} also reaches {some(others)}. "
            "Does a group have a host's name?"
        )
    if limited.problems():
        raise failure(limited.problems())
    reviewed = (task for task in whole.tasks if task.host in hosts)
    if _differences(limited.tasks) != _differences(reviewed):
        raise BackendError(
            f"Nothing was run: on {some(hosts)} alone, the playbook makes other changes "
            "than those reviewed. It may need facts from other hosts."
        )
    listed = {task.name for task in unpreviewed(whole, hosts)}
    listed |= {task.name for task in whole.tasks if task.start["handler"]}
    steps = [
        *unpreviewed(limited, hosts),
        *(t for t in limited.tasks if t.start["handler"]),
    ]
    if more := sorted({task.name for task in steps} - listed):
        raise BackendError(
            f"Nothing was run: on {some(hosts)} alone, the playbook also runs "
            f"{redactor.text(some(more))}, which wasn't reviewed."
        )
