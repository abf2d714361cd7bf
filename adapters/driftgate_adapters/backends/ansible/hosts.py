"""The hosts of an inventory."""

from pathlib import Path

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.ansible.program import Program
from driftgate_adapters.backends.ansible.report import Task
from driftgate_adapters.backends.ansible.settings import AnsibleAccess
from driftgate_core.errors import BackendError
from driftgate_core.model.inventory import Host
from driftgate_core.redaction import Redactor
from driftgate_core.text import one_line

NO_HOSTS = "The inventory has no such hosts. Check the target's inventory."


def host_of(task: Task, redactor: Redactor) -> Host:
    address = task.start["where"][0] or task.host
    return Host(one_line(task.host), one_line(redactor.text(str(address))))


async def listed(
    settings: AnsibleAccess, provisions: Provisions, scratch: Path, everywhere: bool = False
) -> list[Host]:
    """Return the target's hosts, or with `everywhere` all the hosts of its inventory."""
    playbook = settings.for_playbook(Path(__file__).with_name("hosts.yml"))
    if everywhere:
        playbook = playbook.model_copy(update={"limit": None})
    program = Program(playbook, provisions, scratch)
    report = await program.play(limit=playbook.limit or (), files=())
    if not report.tasks and not everywhere:
        raise BackendError(NO_HOSTS)
    return sorted(
        (host_of(task, program.redactor) for task in report.tasks), key=lambda host: host.name
    )


async def require_key(
    settings: AnsibleAccess, provisions: Provisions, scratch: Path, key: str
) -> None:
    assert settings.ssh_keys, "add-ssh-key is offered only with ssh_keys"
    variables = {"driftgate_key": key, "driftgate_variable": settings.ssh_keys.variable}
    playbook = settings.for_playbook(Path(__file__).with_name("has_key.yml"), variables)
    playbook = playbook.model_copy(update={"limit": None, "var_files": (settings.ssh_keys.file,)})
    report = await Program(playbook, provisions, scratch).play(limit=(), files=())
    if report.problems() or not report.tasks:
        raise BackendError("Ansible doesn't find the key in the patched file.")
