"""The ways to deliver a patch."""

from driftgate_adapters.patches.delivery import Delivery
from driftgate_adapters.registry import Registry

DELIVERIES = Registry(
    "driftgate.deliveries",
    Delivery,
    {"file": "patches.delivery:Delivery", "github": "patches.github:GitHub"},
)
