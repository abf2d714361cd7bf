"""The kinds of target and the added actions. A new backend takes one line here."""

from driftgate_adapters.backends._shared.extra_action import ExtraAction
from driftgate_adapters.backends._shared.settings import TargetSettings
from driftgate_adapters.registry import Registry

KINDS = Registry(
    "driftgate.backends",
    TargetSettings,
    {
        "ansible": "backends.ansible.kind:AnsibleKind",
        "argocd": "backends.argocd.kind:ArgoKind",
        "compose": "backends.compose.kind:ComposeKind",
        "fleet": "backends.fleet.kind:FleetKind",
        "helm": "backends.helm.kind:HelmKind",
        "kubernetes": "backends.kubernetes.kind:KubernetesKind",
        "service": "backends.service.kind:ServiceKind",
        "terraform": "backends.terraform.kind:TerraformKind",
        "terragrunt": "backends.terragrunt.kind:TerragruntKind",
    },
)
# The shipped actions come with their kinds.
ACTIONS = Registry(
    "driftgate.actions", ExtraAction, {}, check=lambda action, name: action.offered(name)
)
