"""When drift that keeps coming back is a fight with another writer."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from driftgate_core.model.autonomy import Grant
from driftgate_core.model.fight import Fight
from driftgate_core.model.finding import Finding
from driftgate_core.model.plan import Cause, Change, Plan
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.policy.autonomy import REPEAT_WINDOW

# Long enough to catch a job that writes once a night.
WINDOW = timedelta(days=7)


def lost_fixes(
    change: Change, runs: Iterable[Proposal], grant: Grant, now: datetime
) -> tuple[int, ...]:
    """Return the verified fixes that this drift came back after, if they make a fight.

    `runs` are its target's runs within `WINDOW`. A fix that lasted a whole day has ended the fight.
    """
    if change.cause in (Cause.KNOCK_ON, Cause.UNDONE):
        return ()
    fixes = [
        run
        for run in runs
        if run.state is State.VERIFIED and not run.plan.order and _made(run.plan, change)
    ]
    is_recent = any(run.ended_at and now - run.ended_at < REPEAT_WINDOW for run in fixes)
    is_fight = is_recent and len(fixes) >= grant.max_repeats
    return tuple(sorted(run.id for run in fixes)) if is_fight else ()


def _made(plan: Plan, change: Change) -> bool:
    return any(
        applied.address == change.address and applied.has_effect_of(change)
        for applied in plan.changes
    )


def in_plan(plan: Plan, findings: Iterable[Finding]) -> tuple[Fight, ...]:
    addresses = set(() if plan.order else plan.addresses)
    return tuple(
        Fight(finding.address, finding.fought_by)
        for finding in findings
        if finding.fought_by and finding.address in addresses
    )
