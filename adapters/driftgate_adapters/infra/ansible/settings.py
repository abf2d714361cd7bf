"""The keys of an `ansible` target."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StrictInt

from driftgate_adapters.infra.settings import Provisions, TargetSettings
from driftgate_adapters.settings import FilePath, OneOrMore, Text
from driftgate_core.ports import Backend


def _apart(values: tuple[str, ...]) -> tuple[str, ...]:
    """To Ansible, an empty limit or tag means everything."""
    parts = tuple(part.strip() for value in values for part in re.split(r"[,\n]", value))
    if not all(parts):
        raise ValueError("an empty entry would select everything. Remove it")
    return parts


Several = Annotated[tuple[Text, ...], OneOrMore]
Selection = Annotated[Several, Field(min_length=1), AfterValidator(_apart)]


class AnsibleSettings(TargetSettings):
    path: FilePath = Field(default=Path(), validate_default=True)
    # These are inside `path`, where Ansible is run.
    playbook: Text
    inventory: Several = ()
    var_files: Several = ()
    vault_password_file: Text | None = None
    limit: Selection | None = None
    tags: Selection | None = None
    skip_tags: Selection | None = None
    extra_vars: dict[str, Any] = {}
    max_hosts: Annotated[StrictInt, Field(ge=1)] = 10
    binary: Text = "ansible-playbook"

    def inside(self, name: str) -> Path:
        return self.path / Path(name).expanduser()

    async def checkup(self, provisions: Provisions) -> str:
        from driftgate_adapters import process
        from driftgate_adapters.infra.ansible.program import Program

        async with process.scratch() as folder:
            return await Program(self, provisions, folder).version()

    def backend(self, provisions: Provisions) -> Backend:
        from driftgate_adapters.infra.ansible.backend import AnsibleBackend

        return AnsibleBackend(self, provisions)
