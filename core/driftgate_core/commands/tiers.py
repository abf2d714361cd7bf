"""The approval tier of an action from the catalog."""

from driftgate_core.commands.call import Call
from driftgate_core.model.catalog import CatalogAction
from driftgate_core.model.envelope import Tier
from driftgate_core.model.target import Target
from driftgate_core.policy import gate

TIER_TEXT = {
    Tier.ROUTINE: "Runs at once.",
    Tier.APPROVAL: "Needs approval.",
    Tier.BREAK_GLASS: "Needs break-glass.",
}


def action_tier(call: Call, target: Target, action: CatalogAction) -> Tier:
    return gate.tier_of(action.envelope, call.environments[target.environment].bound)
