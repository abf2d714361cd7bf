"""Everything that a plugin may import. No other Python name in driftgate is public."""

from driftgate_adapters.backends._shared.extra_action import ExtraAction
from driftgate_adapters.backends._shared.plugin_session import PluginSession as Session
from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.patches.delivery import Delivery, Parcel
from driftgate_adapters.settings import FilePath
from driftgate_core.errors import BackendError, Unsettled
from driftgate_core.model.catalog import Order, Parameter
from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from driftgate_core.model.patch import Sent
from driftgate_core.model.plan import Action, Cause, Change, Diff, Plan
from driftgate_core.model.proposal import Step
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.ports.backend import Journal

__all__ = [
    "Action", "BackendError", "Cause", "Change", "Delivery", "Diff", "Envelope", "ExtraAction",
    "FilePath", "Gap", "Impact", "Journal", "Order", "Parameter", "Parcel", "Plan", "Provisions",
    "Reversibility", "Sent", "Session", "Step", "Survey", "TargetSettings", "Unsettled",
]  # fmt: skip
