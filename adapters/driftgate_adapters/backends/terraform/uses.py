"""What a plan says about the local files, the accounts and the other states that it uses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from driftgate_adapters.backends.terraform import document, remote_state
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.values import leaves

# The resources and data sources that write a local file, and the argument that names it.
_WRITERS = {
    ("managed", "local_file"): "filename",
    ("managed", "local_sensitive_file"): "filename",
    ("managed", "archive_file"): "output_path",
    ("data", "archive_file"): "output_path",
}
_CLOUDS = {
    **dict.fromkeys(("aws", "awscc"), "aws"),
    **dict.fromkeys(("google", "google-beta"), "google"),
    **dict.fromkeys(("azurerm", "azuread", "azapi"), "azure"),
    **dict.fromkeys(("kubernetes", "kubectl", "helm"), "kubernetes"),
}
_NO_LOOKUP = {"skip_credentials_validation", "skip_requesting_account_id"}
_LONGEST_PATH = 1024


@dataclass(frozen=True)
class Uses:
    written: frozenset[str] = frozenset()
    # The values in its changes that could be a file's name, as the tool computed them.
    named: frozenset[str] = field(default=frozenset(), repr=False)
    clouds: frozenset[str] = frozenset()
    # The values that its providers are given, which may name a profile or a kubeconfig.
    provider_values: frozenset[str] = field(default=frozenset(), repr=False)
    # The root's own AWS providers that can be asked for their account.
    aws_providers: tuple[str, ...] = ()
    has_provisioners: bool = False
    remote_states: tuple[remote_state.RemoteState, ...] = ()


def _texts(value: object) -> set[str]:
    return {
        leaf for leaf in leaves(value) if isinstance(leaf, str) and 0 < len(leaf) < _LONGEST_PATH
    }


def _written(plan: Json) -> Iterator[object]:
    found = [(each, each.get("values")) for each in document.prior_resources(plan)]
    for entry in plan.get("resource_changes") or ():
        found += [(entry, entry["change"].get(side)) for side in ("before", "after")]
    for resource, values in found:
        if argument := _WRITERS.get((resource.get("mode", ""), resource.get("type", ""))):
            yield (values or {}).get(argument)


def uses_of(plan: Json, entries: Sequence[Json], provisioners: Sequence[Json]) -> Uses:
    """Return what a plan uses. `entries` are those that change, and `provisioners` may run."""
    providers = (plan.get("configuration") or {}).get("provider_config") or {}
    variables = plan.get("variables") or {}
    values = _texts([each.get("expressions") for each in providers.values()])
    values |= _texts([variables.get(value[4:]) for value in values if value.startswith("var.")])
    kinds = {
        key: str(provider.get("full_name") or provider.get("name")).rpartition("/")[2]
        for key, provider in providers.items()
    }
    return Uses(
        frozenset(_texts(list(_written(plan)))),
        frozenset(
            _texts([[entry["change"].get("after") for entry in entries], list(provisioners)])
        ),
        frozenset(_CLOUDS[kind] for kind in kinds.values() if kind in _CLOUDS),
        frozenset(values),
        tuple(
            key
            for key, provider in sorted(providers.items())
            if kinds[key] == "aws"
            and not provider.get("module_address")
            and _NO_LOOKUP.isdisjoint(provider.get("expressions") or ())
        ),
        bool(provisioners),
        tuple(remote_state.in_plan(plan)),
    )
