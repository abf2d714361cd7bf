"""Checking that the person who asks is an operator."""

from driftgate_core.commands.call import Call
from driftgate_core.model.estate import Role
from driftgate_core.model.target import Target
from driftgate_core.policy import access


def require_operator(call: Call, target: Target, doing: str) -> None:
    call.about = (target.name, None)
    access.require(call.actor, Role.OPERATOR, call.environments[target.environment], doing)
    call.differences.require_match(target.name)


def require_operator_for(call: Call, name: str, doing: str) -> None:
    """Require the operator role for a target, which may have been removed.

    An alert with no target is shared by several environments, so it needs the role in all of them.
    """
    estate = call.ctx.estate
    call.about = (name or None, None)
    for environment in (
        [call.rules_of(name)] if name else map(estate.environment, estate.unrouted_alerts_to)
    ):
        access.require(call.actor, Role.OPERATOR, environment, doing)
