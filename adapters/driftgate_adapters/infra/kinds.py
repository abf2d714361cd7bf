"""The kinds of target. A new backend needs a line here and nothing else."""

from driftgate_adapters.infra.ansible.settings import AnsibleSettings
from driftgate_adapters.infra.settings import TargetSettings
from driftgate_adapters.infra.terraform.settings import TerraformSettings

KINDS: dict[str, type[TargetSettings]] = {
    "ansible": AnsibleSettings,
    "terraform": TerraformSettings,
}
