"""The kinds of target. A new backend needs a line here and nothing else."""

from driftgate_adapters.infra.ansible.settings import AnsibleSettings
from driftgate_adapters.infra.argocd.settings import ArgoSettings
from driftgate_adapters.infra.compose.settings import ComposeSettings
from driftgate_adapters.infra.fleet.settings import FleetSettings
from driftgate_adapters.infra.helm.settings import HelmSettings
from driftgate_adapters.infra.kubernetes.settings import KubernetesSettings
from driftgate_adapters.infra.service.settings import ServiceSettings
from driftgate_adapters.infra.settings import TargetSettings
from driftgate_adapters.infra.terraform.settings import TerraformSettings

KINDS: dict[str, type[TargetSettings]] = {
    "ansible": AnsibleSettings,
    "argocd": ArgoSettings,
    "compose": ComposeSettings,
    "fleet": FleetSettings,
    "helm": HelmSettings,
    "kubernetes": KubernetesSettings,
    "service": ServiceSettings,
    "terraform": TerraformSettings,
}
