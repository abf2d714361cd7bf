"""An action that a plugin adds to targets of any kind."""

from contextlib import AbstractAsyncContextManager
from typing import ClassVar

from driftgate_adapters.backends._shared.plugin_session import PluginSession
from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_core.model.catalog import CatalogAction, Parameter
from driftgate_core.model.envelope import Envelope


class ExtraAction:
    """A backend whose session is given only this action's orders."""

    summary: ClassVar[str]
    envelope: ClassVar[Envelope]
    parameters: ClassVar[tuple[Parameter, ...]] = ()

    def __init__(self, target: TargetSettings, provisions: Provisions) -> None:
        self.target, self.provisions = target, provisions

    @classmethod
    def offered(cls, name: str) -> CatalogAction:
        if not isinstance(getattr(cls, "envelope", None), Envelope):
            raise TypeError("it has no envelope")
        return CatalogAction(name, cls.summary, cls.envelope, tuple(cls.parameters))

    def session(self) -> AbstractAsyncContextManager[PluginSession]:
        raise NotImplementedError
