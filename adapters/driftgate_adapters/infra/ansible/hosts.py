"""The hosts of an inventory."""

from pathlib import Path

from driftgate_adapters.infra.ansible.program import Program
from driftgate_adapters.infra.ansible.report import Task
from driftgate_adapters.infra.ansible.settings import AnsibleAccess
from driftgate_adapters.infra.settings import Provisions
from driftgate_core.errors import BackendError
from driftgate_core.model.inventory import Host
from driftgate_core.redaction import Redactor
from driftgate_core.text import one_line

NO_HOSTS = "The inventory has no such hosts. Check the target's inventory."


def host_of(task: Task, redactor: Redactor) -> Host:
    address = task.start["where"][0] or task.host
    return Host(one_line(task.host), one_line(redactor.text(str(address))))


async def listed(settings: AnsibleAccess, provisions: Provisions, scratch: Path) -> list[Host]:
    playing = settings.playing(Path(__file__).with_name("hosts.yml"))
    program = Program(playing, provisions, scratch)
    report = await program.play(limit=playing.limit or (), files=())
    if not report.tasks:
        raise BackendError(NO_HOSTS)
    return sorted((host_of(it, program.redactor) for it in report.tasks), key=lambda it: it.name)
