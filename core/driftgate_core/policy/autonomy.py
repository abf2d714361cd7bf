"""The brakes on unattended runs. Each gives a reason why a person must approve."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from driftgate_core.model import wording
from driftgate_core.model.autonomy import Grant, Record
from driftgate_core.model.envelope import Tier
from driftgate_core.model.policy_result import Effect
from driftgate_core.model.proposal import Proposal
from driftgate_core.text import count, some

REPEAT_WINDOW = timedelta(hours=24)


@dataclass(frozen=True)
class Facts:
    now: datetime
    tier: Tier
    record: Record
    # The environment's other runs that started within `REPEAT_WINDOW`, or are approved to.
    recent: Sequence[Proposal]
    # How many targets have one of the findings that it is for.
    targets_alike: int
    # Why an earlier decline stands in its way.
    declined: str | None = None


def earned(record: Record, grant: Grant) -> str | None:
    if record.suspended_by:
        return f"it is suspended since #{record.suspended_by} wasn't verified"
    if record.verified < grant.after_verified:
        needed = count(grant.after_verified, "verified run")
        since = ", since it was rewritten" if record.rewritten else ""
        return f"it has {record.verified} of the {needed} by people that it needs{since}"
    return None


def _is_repeat(proposal: Proposal, earlier: Proposal) -> bool:
    if earlier.target != proposal.target or earlier.plan.order != proposal.plan.order:
        return False
    return bool(proposal.plan.order or set(earlier.plan.addresses) & set(proposal.plan.addresses))


def brakes(proposal: Proposal, grant: Grant, facts: Facts) -> Iterator[str]:
    plan, now = proposal.plan, facts.now
    if unmet := plan.unmet_policies():
        yield f"it didn't pass the policy {some(unmet, 3)}"
    # A policy can raise the tier of a plan that is within the bound.
    if facts.tier is not Tier.ROUTINE and not plan.unmet_policies(Effect.BREAK_GLASS):
        yield f"it {wording.envelope(plan.envelope)}, which is outside the bound"
    if proposal.freeze:
        yield "the environment is frozen"
    if plan.has_caution:
        yield "its card has a caution"
    if any(each.included for each in proposal.suppressed):
        yield "it changes something that is muted or ignored"
    if facts.declined:
        yield facts.declined
    if why := earned(facts.record, grant):
        yield why
    if any(window.open_until(now) for window in grant.quiet_hours):
        yield "these are quiet hours"
    hour = [
        run for run in facts.recent if run.unattended and now - run.created_at < timedelta(hours=1)
    ]
    if len(hour) >= grant.per_hour:
        yield f"{count(len(hour), 'run')} went unattended in the last hour, which is the cap"
    objects = len(proposal.cured) if plan.script else len(plan.changes)
    if objects > grant.max_objects:
        yield f"it is about {objects:,} objects, and the most is {grant.max_objects}"
    if facts.targets_alike > grant.max_targets:
        yield f"{facts.targets_alike} targets have the same finding, which suggests a common cause"
    repeats = sum(_is_repeat(proposal, each) for each in facts.recent)
    if proposal.fights:
        yield "it keeps coming back after verified fixes, in a fight with another writer"
    elif repeats >= grant.max_repeats:
        yield f"it keeps coming back, and was run {count(repeats, 'time')} in the last day"
