"""The keys of an `ansible` target."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StrictBool, StrictInt

from driftgate_adapters.backends._shared.settings import TargetSettings
from driftgate_adapters.settings import FilePath, OneOrMore, Table, Text, VariableName


def _split_patterns(values: tuple[str, ...]) -> tuple[str, ...]:
    """Split at commas and newlines. Refuse an empty entry: to Ansible it means everything."""
    parts = tuple(part.strip() for value in values for part in re.split(r"[,\n]", value))
    if not all(parts):
        raise ValueError("an empty entry would select everything. Remove it")
    return parts


Several = Annotated[tuple[Text, ...], OneOrMore]
Selection = Annotated[Several, Field(min_length=1), AfterValidator(_split_patterns)]


class SshKeys(Table):
    """The list that `add-ssh-key` adds to."""

    # Inside `path`.
    file: Text
    variable: VariableName


class AnsibleAccess(TargetSettings):
    """How Ansible gets to a target's hosts."""

    path: FilePath = Field(default=Path(), validate_default=True)
    # These are inside `path`, where Ansible is run.
    inventory: Several = ()
    var_files: Several = ()
    vault_password_file: Text | None = None
    extra_vars: dict[str, Any] = {}
    max_hosts: Annotated[StrictInt, Field(ge=1)] = 10
    binary: Text = "ansible-playbook"
    install_requirements: StrictBool = True
    ssh_keys: SshKeys | None = None

    def for_digest(self) -> object:
        """Return what a digest covers. That includes secret variables: a task may write them."""
        files = (self.inventory, self.var_files)
        return super().for_digest(), files, self.chosen_hosts(), self.extra_vars, self.binary

    def inside(self, name: str) -> Path:
        return self.path / Path(name).expanduser()

    def chosen_hosts(self) -> tuple[str, ...] | None:
        raise NotImplementedError

    def patch_verbs(self) -> tuple[str, ...]:
        add_server = ("add-server",) if self.inventory else ()
        add_key = ("add-ssh-key",) if self.ssh_keys else ()
        return add_server + add_key

    def for_playbook(
        self, playbook: str | Path, variables: Mapping[str, Any] | None = None
    ) -> "AnsibleSettings":
        """The settings for one playbook on these hosts."""
        shared = {key: getattr(self, key) for key in AnsibleAccess.model_fields}
        shared["extra_vars"] = {**self.extra_vars, **(variables or {})}
        return AnsibleSettings.model_construct(
            playbook=str(playbook), limit=self.chosen_hosts(), **shared
        )


class AnsibleSettings(AnsibleAccess):
    playbook: Text
    limit: Selection | None = None
    tags: Selection | None = None
    skip_tags: Selection | None = None

    identity_keys = ("path", "playbook", "inventory", "limit", "var_files")
    variant_keys = ("tags", "skip_tags", "extra_vars")

    def chosen_hosts(self) -> tuple[str, ...] | None:
        return self.limit

    def code_suffixes(self) -> tuple[str, ...]:
        return (Path(self.playbook).name,)

    def has_hosts(self) -> bool:
        return bool(self.inventory)
