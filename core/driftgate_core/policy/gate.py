"""What a plan needs before it may run, and whether the votes so far supply it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product

from driftgate_core.errors import Code, Refusal
from driftgate_core.model import wording
from driftgate_core.model.actor import SYSTEM, Actor, is_group, platform_of
from driftgate_core.model.envelope import Bound, Envelope, Impact, Reversibility, Tier
from driftgate_core.model.estate import Estate, Role
from driftgate_core.model.plan import Plan
from driftgate_core.model.policy_result import Effect, Result
from driftgate_core.model.proposal import Proposal, State, Vote
from driftgate_core.model.target import Target
from driftgate_core.policy import access
from driftgate_core.text import clip, some


def tier_of(envelope: Envelope, bound: Bound) -> Tier:
    if (
        envelope.reversibility is Reversibility.IRREVERSIBLE
        or envelope.impact.rank >= Impact.NODE.rank
    ):
        return Tier.BREAK_GLASS
    largest = bound.get(envelope.reversibility)
    within = largest is not None and envelope.impact.rank <= largest.rank
    return Tier.ROUTINE if within else Tier.APPROVAL


def tier_of_plan(plan: Plan, bound: Bound) -> Tier:
    """Return the tier of a plan's envelope, unless a policy raises it."""
    if plan.unmet_policies(Effect.BREAK_GLASS):
        return Tier.BREAK_GLASS
    return tier_of(plan.envelope, bound)


@dataclass(frozen=True)
class GateStatus:
    """A proposal's tier and valid votes under the current configuration."""

    tier: Tier
    valid: tuple[Vote, ...]
    approvals: int
    approvals_needed: int
    overrides: int
    overrides_needed: int
    # A policy forbids the plan, so no votes are enough.
    denied: bool

    @property
    def met(self) -> bool:
        approved = self.tier is not Tier.BREAK_GLASS and self.approvals >= self.approvals_needed
        return (approved and not self.denied) or self.overridden

    @property
    def overridden(self) -> bool:
        return self.overrides >= self.overrides_needed and not self.denied


def status(proposal: Proposal, estate: Estate) -> GateStatus:
    environment = estate.environment(proposal.environment)
    tier = tier_of_plan(proposal.plan, environment.bound)
    valid = tuple(vote for vote in proposal.votes if _counts(vote, proposal, estate))
    return GateStatus(
        tier=tier,
        valid=valid,
        approvals=_count_people(
            (vote.actor.account for vote in valid if not vote.break_glass), estate
        ),
        approvals_needed=1 if tier is Tier.ROUTINE else environment.approvals,
        overrides=_count_people((vote.actor.account for vote in valid if vote.break_glass), estate),
        overrides_needed=environment.break_glass_approvals,
        denied=bool(proposal.plan.denied_by),
    )


def _counts(vote: Vote, proposal: Proposal, estate: Estate) -> bool:
    environment = estate.environment(proposal.environment)
    if vote.break_glass:
        return access.has_role(vote.actor, Role.BREAK_GLASS, environment)
    routine = tier_of_plan(proposal.plan, environment.bound) is Tier.ROUTINE
    if vote.unattended:
        return routine and environment.autonomy.covers(proposal.target, proposal.routine)
    if vote.asked:
        return routine and _may_run_alone(vote.actor, proposal, estate)
    own = is_own(vote.actor.account, proposal, estate)
    return access.has_role(vote.actor, Role.APPROVER, environment) and not own


def _may_run_alone(actor: Actor, proposal: Proposal, estate: Estate) -> bool:
    if actor.account == SYSTEM:
        target = estate.targets.get(proposal.target)
        return bool(target and proposal.routine in dict(target.timetable))
    if actor.is_agent and proposal.routine not in estate.agent(actor.account).actions:
        return False
    return access.has_role(actor, Role.OPERATOR, estate.environment(proposal.environment))


def is_own(account: str, proposal: Proposal, estate: Estate) -> bool:
    return bool(_own_requests(account, proposal, estate))


def _own_requests(account: str, proposal: Proposal, estate: Estate) -> list[str]:
    """Return the requesters that may be the same person as this account, which bars its vote."""
    environment = estate.environment(proposal.environment)
    routine = tier_of_plan(proposal.plan, environment.bound) is Tier.ROUTINE
    if environment.self_approval or routine:
        return []
    return [
        requester
        for requester in proposal.requesters
        if (theirs := _person_behind(requester, estate))
        and all(
            _count_people(pair, estate) == 1
            for pair in product(estate.accounts_of(account), theirs)
        )
    ]


def _person_behind(requester: str, estate: Estate) -> tuple[str, ...]:
    """Return a requester's accounts. A schedule has none, nor does an agent acting for nobody."""
    if Actor(requester).is_person:
        return estate.accounts_of(requester)
    return estate.agent(requester).acts_for


def who_can_vote(proposal: Proposal, estate: Estate, role: Role) -> list[str]:
    """Return the people, accounts and groups with the role whose vote would still count."""
    granted = estate.environment(proposal.environment).granted(role)
    voted = {
        estate.identity(vote.actor.account)
        for vote in status(proposal, estate).valid
        if vote.break_glass is (role is Role.BREAK_GLASS)
    }
    accounts = (name for name in granted if role is Role.APPROVER and not is_group(name))
    barred = {name for name in accounts if is_own(name, proposal, estate)}
    return sorted(set(map(estate.identity, granted - barred)) - voted)


def _who_can(proposal: Proposal, estate: Estate, role: Role) -> str:
    doing = "break glass" if role is Role.BREAK_GLASS else "approve it"
    if names := who_can_vote(proposal, estate, role):
        return f"Who can {doing}: {some(names, 8)}."
    return f"Nobody who could {doing} is listed under “{role}”."


def _self_approval(account: str, requester: str, proposal: Proposal, estate: Estate) -> Refusal:
    number = proposal.id
    theirs, asked = _person_behind(requester, estate), f"{requester} asked for #{number}"
    if estate.identity(account) != estate.identity(theirs[0]):
        unlinked = [name for name in (requester, account) if name not in estate.people]
        unlisted = " and ".join(name for name in unlinked if Actor(name).is_person)
        platforms = " or ".join(dict.fromkeys(f"{platform_of(name)}:" for name in theirs))
        text = (
            f"{asked}, and nothing shows that {account} is someone else. Approve it from your own "
            f"“{platforms}” account, or have {unlisted} listed under [people]."
        )
    elif Actor(requester).is_agent:
        text = f"{asked} on your behalf, so someone else must approve it."
    else:
        text = f"You asked for #{number}, so someone else must approve it."
    return Refusal(Code.SELF_APPROVAL, f"{text} {_who_can(proposal, estate, Role.APPROVER)}")


def _count_people(accounts: Iterable[str], estate: Estate) -> int:
    """Count how many of these accounts are certainly different people.

    Accounts on one platform are told apart by the platform, and linked people by the configuration.
    An unlinked account could belong to anybody on another platform.
    """
    distinct: defaultdict[str | None, set[str]] = defaultdict(set)
    for account in accounts:
        distinct[platform_of(account)].add(estate.identity(account))
        if account in estate.people:
            distinct[None].add(estate.identity(account))
    return max(map(len, distinct.values()), default=0)


def is_runnable(proposal: Proposal, estate: Estate) -> bool:
    """Whether its target is still what it was when the proposal was made."""
    target = estate.targets.get(proposal.target)
    return bool(target and target.environment == proposal.environment and not target.observe_only)


def require_changeable(target: Target) -> None:
    if target.observe_only:
        raise Refusal(
            Code.OBSERVE_ONLY, f"{target.name} can't be changed from here: {target.observe_only}."
        )


def require_state(proposal: Proposal, doing: str, *states: State) -> None:
    if proposal.state in states:
        return
    if proposal.replaced_by:
        instead = f"Review #{proposal.replaced_by}, which took its place."
    elif proposal.state in (State.EXPIRED, State.DECLINED):
        instead = f"“{repeat_command(proposal)}” makes a fresh proposal."
    elif proposal.state.final:
        instead = f"“show {proposal.id}” has the record."
    elif proposal.slot and proposal.state is State.APPROVED:
        instead = f"It runs at {proposal.slot.label}. “cancel {proposal.id}” withdraws that."
    else:
        instead = f"“cancel {proposal.id}” stops it."
    raise Refusal(
        Code.WRONG_STATE,
        f"Too late to {doing} #{proposal.id}: it {wording.state_clause(proposal.state)}. {instead}",
    )


def check_voter(
    proposal: Proposal, actor: Actor, estate: Estate, *, break_glass: bool, for_later: bool = False
) -> None:
    """Refuse unless this account may cast this kind of vote now.

    A vote `for_later` may be cast in a freeze, since it is its own time that must be free.
    """
    environment = estate.environment(proposal.environment)
    role, doing = (Role.BREAK_GLASS, "break glass") if break_glass else (Role.APPROVER, "approve")
    try:
        access.require(actor, role, environment, doing)
    except Refusal as refusal:
        if proposal.state is not State.PENDING or proposal.plan.denied_by:
            raise
        needed = Role.BREAK_GLASS if status(proposal, estate).tier is Tier.BREAK_GLASS else role
        raise Refusal(refusal.code, f"{refusal} {_who_can(proposal, estate, needed)}") from None
    require_state(proposal, "break glass on" if break_glass else doing, State.PENDING)
    if not is_runnable(proposal, estate):
        raise Refusal(
            Code.TARGET_CHANGED,
            f"{proposal.target} was removed, moved or made observe-only after #{proposal.id} was "
            "proposed, so it can't run. “targets” shows what is configured now.",
        )
    if denying := proposal.plan.denied_by:
        raise Refusal(
            Code.POLICY_DENIED,
            f"The policy {some(denying, 3)} denies #{proposal.id}, and break-glass can't override "
            f"that. {way_past_denial(proposal)}",
        )
    if break_glass:
        return
    if status(proposal, estate).tier is Tier.BREAK_GLASS:
        safe = ""
        if proposal.plan.safe:
            safe = f" “fix {proposal.target} --safe” proposes the safe changes alone."
        why = "is too dangerous for an approval"
        if unmet := proposal.plan.unmet_policies(Effect.BREAK_GLASS):
            why = f"didn't pass the policy {some(unmet, 3)}, so an approval isn't enough"
        raise Refusal(
            Code.BREAK_GLASS_REQUIRED,
            f"#{proposal.id} {why}. Someone on the break-glass list "
            f"can run it with “{break_glass_command(proposal)}”. "
            f"{_who_can(proposal, estate, Role.BREAK_GLASS)}{safe}",
        )
    if (freeze := proposal.freeze) and not for_later:
        frozen = proposal.target if freeze.source else proposal.environment
        thaw = freeze.first_free_minute
        raise Refusal(
            Code.FROZEN,
            f"{frozen} is frozen until {freeze.until:%-d %b %H:%M} UTC: "
            f"{clip(freeze.reason, 200)}. Approve it for a time after that, as in "
            f"“approve {proposal.id} at {thaw:%Y-%m-%d %H:%M} UTC”, or have someone "
            f"say “break-glass {proposal.id} --reason TEXT”. "
            f"{_who_can(proposal, estate, Role.BREAK_GLASS)}",
        )
    if own := _own_requests(actor.account, proposal, estate):
        raise _self_approval(actor.account, own[-1], proposal, estate)


def way_past_denial(proposal: Proposal) -> str:
    """Say what would work, for a plan that a policy denies."""
    plan = proposal.plan
    denying = (each for each in plan.policies if each.name in plan.denied_by)
    again = f"then say “scan {proposal.target}”."
    if all(each.result is Result.ERROR for each in denying):
        return f"Get the policy's command to run, {again}"
    if plan.order:
        return f"Ask for something that the policy allows. Or change the policy, {again}"
    part = (
        " “fix” with the numbers of some findings proposes only those." if plan.changes[1:] else ""
    )
    return f"Change the code or the policy, {again}{part}"


def repeat_command(proposal: Proposal, renamed_to: str = "") -> str:
    """Return the command that proposes the same thing again."""
    if proposal.resumes:
        return f"resume {proposal.resumes}"
    if proposal.reverts:
        return f"revert {proposal.reverts}"
    order, target = proposal.plan.order, renamed_to or proposal.target
    return order.command(target) if order else f"fix {target}"


def break_glass_command(proposal: Proposal) -> str:
    return f"break-glass {proposal.id} --reason TEXT --confirm {proposal.name_to_type}"


def check_break_glass(proposal: Proposal, estate: Estate, reason: str, confirm: str) -> None:
    how = f"Say “{break_glass_command(proposal)}”."
    if not reason.strip():
        raise Refusal(Code.REASON_REQUIRED, f"Break-glass needs a reason. {how}", field="reason")
    must_type = status(proposal, estate).tier is Tier.BREAK_GLASS
    if (must_type or confirm) and confirm.casefold() != proposal.name_to_type.casefold():
        whose = "object's" if proposal.plan.subject else "target's"
        text = f"To confirm, type the {whose} name: {proposal.name_to_type}."
        raise Refusal(
            Code.CONFIRMATION_REQUIRED, text if confirm else f"{text} {how}", field="confirm"
        )


def _replaces(vote: Vote, earlier: Vote, estate: Estate) -> bool:
    """Whether it takes an earlier vote's place. A new time replaces all of that person's votes."""
    account = vote.actor.account
    accounts = (account,) if vote.slot == earlier.slot else estate.accounts_of(account)
    return earlier.break_glass == vote.break_glass and earlier.actor.account in accounts


def with_vote(proposal: Proposal, vote: Vote, estate: Estate) -> Proposal:
    """Return the proposal with one more vote. A vote that would add nothing is refused."""
    identity = estate.identity(vote.actor.account)
    before = status(proposal, estate)
    others = tuple(earlier for earlier in proposal.votes if not _replaces(vote, earlier, estate))
    voted = replace(proposal, votes=(*others, vote), tier=before.tier)
    after = status(voted, estate)
    repeated = any(
        (estate.identity(earlier.actor.account), earlier.break_glass, earlier.slot)
        == (identity, vote.break_glass, vote.slot)
        for earlier in before.valid
    )
    gained = (after.approvals, after.overrides) != (before.approvals, before.overrides)
    if repeated and not gained and not after.met:
        role = Role.BREAK_GLASS if vote.break_glass else Role.APPROVER
        raise Refusal(
            Code.ALREADY_VOTED,
            f"Your vote on #{proposal.id} is already counted. It is waiting for someone else. "
            f"{_who_can(proposal, estate, role)}",
        )
    return voted


def check_cancel(proposal: Proposal, actor: Actor, estate: Estate) -> None:
    """Refuse unless this account may cancel the proposal.

    Any operator may stop a run. Ending someone else's pending proposal is a decline.
    """
    environment = estate.environment(proposal.environment)
    involved = {proposal.proposer, *(vote.actor.account for vote in proposal.votes)}
    if actor.account not in involved or not access.roles_of(actor, environment):
        role = Role.APPROVER if proposal.state is State.PENDING else Role.OPERATOR
        access.require(
            actor,
            role,
            environment,
            f"cancel a proposal that {wording.state_clause(proposal.state)}",
        )
    require_state(proposal, "cancel", State.PENDING, State.APPROVED, State.RUNNING)


def awaits(proposal: Proposal, actor: Actor, estate: Estate) -> bool:
    """Whether this account could cast the kind of vote that the proposal is waiting for."""
    break_glass = status(proposal, estate).tier is Tier.BREAK_GLASS or bool(proposal.freeze)
    try:
        check_voter(proposal, actor, estate, break_glass=break_glass)
        with_vote(proposal, Vote(actor, proposal.created_at, break_glass), estate)
    except Refusal:
        return False
    return True
