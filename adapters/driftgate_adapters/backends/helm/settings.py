"""The keys of a `helm` target."""

import re
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator

from driftgate_adapters.backends.kubernetes import catalog
from driftgate_adapters.backends.kubernetes.settings import DeployedSettings
from driftgate_adapters.settings import AnyCase, Text, Wait
from driftgate_core.model.catalog import CatalogAction


def _release(value: str) -> str:
    if not re.fullmatch(catalog.NAME, value):
        raise ValueError("a release's name has only letters, digits, dots and dashes")
    return value


class HelmSettings(DeployedSettings):
    release: Annotated[str, AnyCase, AfterValidator(_release)]
    binary: Text = "helm"
    stuck_after: Wait = timedelta(minutes=15)
    symptoms: Annotated[Literal["namespace", "declared", "off"], AnyCase] = "declared"

    identity_keys = (*DeployedSettings.identity_keys, "release")

    def actions(self) -> tuple[CatalogAction, ...]:
        return (*super().actions(), catalog.HELM_ROLLBACK)
