"""The keys of a `compose` target."""

from typing import Annotated

from driftgate_adapters.backends._shared.settings import TargetSettings
from driftgate_adapters.settings import FilePath, OneOrMore, Text


class ComposeSettings(TargetSettings):
    path: FilePath
    # These are inside `path`.
    files: Annotated[tuple[Text, ...], OneOrMore] = ()
    project: Text | None = None
    profiles: Annotated[tuple[Text, ...], OneOrMore] = ()
    binary: Text | None = None

    identity_keys = ("path", "files", "project", "profiles")

    def observe_only(self) -> str | None:
        return "Compose has no plan to approve. To fix this, run “docker compose up -d”"
