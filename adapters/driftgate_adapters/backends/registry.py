"""The kinds of target, the added actions and the deliveries, whether shipped or from a plugin."""

from collections.abc import Iterator, Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import Generic, TypeVar

from driftgate_adapters.backends._shared.extra_action import ExtraAction
from driftgate_adapters.backends._shared.settings import TargetSettings
from driftgate_adapters.patches.delivery import Delivery
from driftgate_core.errors import BackendError
from driftgate_core.text import clip, one_line

T = TypeVar("T")
_HERE = "driftgate_adapters"


class Broken(BackendError):
    """A plugin is installed, but can't be used."""


class Registry(Generic[T]):
    """Nothing is imported until it is asked for, so a plugin can only break what needs it."""

    def __init__(self, group: str, base: type[T], shipped: Mapping[str, str]) -> None:
        self.group, self._base = group, base
        self.shipped = {
            name: EntryPoint(name, f"{_HERE}.{it}", group) for name, it in shipped.items()
        }

    def plugins(self) -> list[EntryPoint]:
        return list(entry_points(group=self.group))

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self.shipped, *(each.name for each in self.plugins())]))

    def __contains__(self, name: str) -> bool:
        return name in self.shipped or any(each.name == name for each in self.plugins())

    def __getitem__(self, name: str) -> type[T]:
        found = (
            [self.shipped[name]]
            if name in self.shipped
            else [it for it in self.plugins() if it.name == name]
        )
        if len(found) != 1:
            raise Broken(
                f"{len(found)} plugins offer “{name}” under {self.group}, and it takes one."
            )
        try:
            loaded = found[0].load()
            if not (isinstance(loaded, type) and issubclass(loaded, self._base)):
                raise TypeError(f"it isn't a subclass of {self._base.__name__}")
            if issubclass(loaded, ExtraAction):
                loaded.offered(name)
        except (Exception, SystemExit) as error:
            why = clip(one_line(f"{type(error).__name__}: {error}"), 300)
            raise Broken(f"The plugin {package_of(found[0])} can't load “{name}”. {why}") from None
        return loaded


def package_of(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.value


KINDS = Registry(
    "driftgate.backends",
    TargetSettings,
    {
        "ansible": "backends.ansible.settings:AnsibleSettings",
        "argocd": "backends.argocd.settings:ArgoSettings",
        "compose": "backends.compose.settings:ComposeSettings",
        "fleet": "backends.fleet.settings:FleetSettings",
        "helm": "backends.helm.settings:HelmSettings",
        "kubernetes": "backends.kubernetes.settings:KubernetesSettings",
        "service": "backends.service.settings:ServiceSettings",
        "terraform": "backends.terraform.settings:TerraformSettings",
    },
)
# The shipped actions come with their kinds.
ACTIONS = Registry("driftgate.actions", ExtraAction, {})
DELIVERIES = Registry(
    "driftgate.deliveries",
    Delivery,
    {"file": "patches.delivery:Delivery", "github": "patches.github:GitHub"},
)
