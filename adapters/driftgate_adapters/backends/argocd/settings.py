"""The keys of an `argocd` target."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import StringConstraints, model_validator

from driftgate_adapters.backends._shared.settings import TargetSettings
from driftgate_adapters.backends.kubernetes.catalog import LABEL, NAME
from driftgate_adapters.settings import AnyCase, Connection, OneOrMore, Text, Url, Wait

_Application = Annotated[str, StringConstraints(pattern=f"^({LABEL}/)?{NAME}$"), AnyCase]


class ArgoSettings(TargetSettings, Connection):
    url: Url
    applications: Annotated[tuple[_Application, ...], OneOrMore] = ()
    project: Text | None = None
    selector: Text | None = None
    rollout_timeout: Wait = timedelta(minutes=10)

    identity_keys = ("url", "applications", "project", "selector")

    @model_validator(mode="after")
    def _one_choice(self) -> Self:
        if bool(self.applications) == bool(self.project or self.selector):
            raise ValueError("give either applications, or a project or selector that picks them")
        return self
