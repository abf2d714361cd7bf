"""Who has which role, and which environments a command can see."""

from driftgate_core.errors import Code, Refusal
from driftgate_core.model.actor import Actor, Origin
from driftgate_core.model.estate import Environment, Estate, Role

ONLY_PEOPLE = "Only people can, in chat or at the command line."
_GIVEN_BY = {
    Role.OPERATOR: (Role.OPERATOR, Role.APPROVER),
    Role.APPROVER: (Role.APPROVER,),
    Role.BREAK_GLASS: (Role.BREAK_GLASS,),
}


def has_role(actor: Actor, role: Role, environment: Environment) -> bool:
    if actor.deactivated:
        return False
    if actor.is_agent:
        agent = environment.agents.get(actor.account)
        return role is Role.OPERATOR and agent is not None and agent.proposes
    names = {actor.account}
    if not actor.outsider and role is not Role.BREAK_GLASS:
        names |= actor.groups
    return any(names & environment.granted(given) for given in _GIVEN_BY[role])


def roles_of(actor: Actor, environment: Environment) -> list[Role]:
    return [role for role in Role if has_role(actor, role, environment)]


def forbidden(actor: Actor, text: str) -> Refusal:
    if actor.unconfirmed:
        text += " Your account or groups couldn't be checked just now, so trying again may help."
    return Refusal(Code.FORBIDDEN, text)


def require(actor: Actor, role: Role, environment: Environment, doing: str) -> None:
    if actor.is_agent and not has_role(actor, role, environment):
        advice = "It is read-only unless its table has propose = true."
        raise forbidden(
            actor,
            f"{actor.account} may not {doing}. {advice if role is Role.OPERATOR else ONLY_PEOPLE}",
        )
    if not has_role(actor, role, environment):
        raise forbidden(
            actor,
            f"To {doing} in {environment.name} you must be listed under “{role}”, and "
            f"{actor.account} isn't. Ask someone who is, or have it added to the configuration.",
        )


def can_read(actor: Actor, origin: Origin, environment: Environment) -> bool:
    if actor.is_agent:
        return actor.account in environment.agents
    has_any_role = bool(roles_of(actor, environment))
    if origin.channel is None:
        return has_any_role
    member = not (actor.outsider or actor.deactivated)
    return origin.channel in environment.channels and (has_any_role or member)


def visible(actor: Actor, origin: Origin, estate: Estate) -> dict[str, Environment]:
    return {
        name: environment
        for name, environment in estate.environments.items()
        if can_read(actor, origin, environment)
    }


def nothing_visible(actor: Actor, origin: Origin, estate: Estate) -> Refusal:
    routed = any(origin.channel in each.channels for each in estate.environments.values())
    if origin.channel is not None and not routed:
        return Refusal(
            Code.FORBIDDEN,
            "No environment is routed to this channel. Ask in one that is, "
            f"or add “{origin.channel}” to an environment's channels.",
        )
    return forbidden(
        actor, f"{actor.account} has no access here. Have it added under [roles] to get some."
    )
