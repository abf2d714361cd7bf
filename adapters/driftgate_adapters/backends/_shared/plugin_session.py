"""The base class of a plugin's session, which `driftgate_adapters.plugin` exports as `Session`."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from driftgate_core.errors import BackendError, NoVerifyMethod
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Change, Plan
from driftgate_core.model.survey import Survey
from driftgate_core.ports.backend import Journal


class PluginSession:
    """A plugin's work on one target. It remembers its last plan, for `apply` and `settle`.

    Failures are `BackendError`. No default reports a success.
    """

    async def plan(self, only: Sequence[str] = ()) -> Survey:
        """Scan the target, and plan a fix for these addresses or, with none, for all."""
        raise NotImplementedError

    async def prepare(self, order: Order) -> Plan | None:
        """Plan an action. Return None if it would change nothing."""
        raise BackendError(f"This kind of target can't {order.action}.")

    async def apply(self, journal: Journal) -> None:
        """Carry out exactly the last plan."""
        raise BackendError("This kind of target can't apply a plan.")

    async def settle(self) -> str | None:
        """Wait until a new scan would show the apply in effect, or raise `Unsettled`.

        It may return a sentence on what it saw.
        """
        raise NoVerifyMethod

    def snapshot(self) -> dict[str, str]:
        """Return the current state of what the last plan would change, redacted, by address."""
        return {}

    def ignore_rule(self, changes: Sequence[Change]) -> str:
        """Return advice on making the tool ignore these changes, which keep coming back."""
        return ""

    async def place(self) -> str:
        """Return which real thing this is, if the target's settings alone don't say."""
        return ""


class PluginBackend(Protocol):
    def session(self) -> AbstractAsyncContextManager[PluginSession]: ...
