"""The keys of a `fleet` target."""

from driftgate_adapters.backends.kubernetes.settings import ClusterSettings, Namespace
from driftgate_adapters.settings import Text


class FleetSettings(ClusterSettings):
    namespace: Namespace | None = "fleet-default"
    selector: Text | None = None

    identity_keys = (*ClusterSettings.identity_keys, "selector")

    def observe_only(self) -> str | None:
        return "Fleet deploys these, so fix them in git or force an update in Rancher"
