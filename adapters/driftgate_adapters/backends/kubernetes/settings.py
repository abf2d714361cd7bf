"""The keys of a `kubernetes` target, and of the other kinds that live in a cluster."""

import re
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, StrictBool

from driftgate_adapters.backends._shared.settings import TargetSettings
from driftgate_adapters.backends.kubernetes import catalog
from driftgate_adapters.settings import AnyCase, FilePath, OneOrMore, Text, Wait
from driftgate_core.model.catalog import CatalogAction


def _namespace(value: str) -> str:
    if not re.fullmatch(catalog.LABEL, value):
        raise ValueError("a namespace's name has only letters, digits and dashes")
    return value


def _node_patterns(value: object) -> object:
    if isinstance(value, bool):
        return ["*"] if value else []
    return value


Namespace = Annotated[str, AnyCase, AfterValidator(_namespace)]
Names = Annotated[tuple[Text, ...], OneOrMore]
_NamespaceOrAll = Annotated[
    str, AnyCase, AfterValidator(lambda value: value if value == "*" else _namespace(value))
]
_Nodes = Annotated[
    Names,
    BeforeValidator(
        _node_patterns,
        json_schema_input_type=StrictBool | str | list[str],
    ),
]


class ClusterSettings(TargetSettings):
    namespace: Namespace | None = None
    kubeconfig: FilePath | None = None
    context: Text | None = None
    kubectl: Text = "kubectl"

    identity_keys: ClassVar[tuple[str, ...]] = ("kubeconfig", "context", "namespace")


class DeployedSettings(ClusterSettings):
    """For the kinds that driftgate compares with the cluster itself."""

    namespaces: Annotated[tuple[_NamespaceOrAll, ...], OneOrMore] = ()
    nodes: _Nodes = ()
    hand_managers: Names = ()
    controllers: Names = ()
    symptoms: Annotated[Literal["namespace", "declared", "off"], AnyCase] = "namespace"
    rollout_timeout: Wait = timedelta(minutes=5)
    watch: bool = False

    def allows_node(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern.lower()) for pattern in self.nodes)

    def actions(self) -> tuple[CatalogAction, ...]:
        return (*catalog.ON_PODS, *(catalog.ON_NODES if self.nodes else ()))


class KubernetesSettings(DeployedSettings):
    path: FilePath

    orders_need_code: ClassVar[bool] = False
    identity_keys = (*ClusterSettings.identity_keys, "path")

    def patch_verbs(self) -> tuple[str, ...]:
        return ("accept",)
