"""What a look at some addresses may conclude, and when it takes a whole scan."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from driftgate_core.model.address import Address
from driftgate_core.model.finding import Finding
from driftgate_core.model.survey import Gap, Seen, Survey
from driftgate_core.model.target import Target
from driftgate_core.policy.suppressions import not_ignored


def _within(hinted: Collection[str], addresses: Iterable[str]) -> frozenset[str]:
    return frozenset(each for each in addresses if each in hinted or Address(each).owner in hinted)


def _drifted(survey: Survey) -> set[str]:
    return {change.address for change in (*survey.changes, *survey.unmanaged)}


def covers(survey: Survey, hinted: Collection[str]) -> bool:
    """Whether the look worked, and compared each hinted address or a part of it."""
    compared = survey.seen | _drifted(survey)
    return not survey.error and compared.union(Address(each).owner for each in compared).issuperset(
        hinted
    )


def limited_to(survey: Survey, hinted: Collection[str]) -> Survey:
    """Return the survey with all that it found wrong, but able to close only what was hinted."""
    return replace(
        survey,
        plan=survey.plan and replace(survey.plan, from_narrow_look=True),
        seen=_within(hinted, survey.seen),
        health_seen=_within(hinted, survey.health_seen),
        gaps=(Gap("the rest, as this was a narrow look"), *survey.gaps),
        complete=False,
        links=None,
        cloud_resources=None,
    )


def left_out(survey: Survey, hinted: Collection[str], addresses: Collection[str]) -> set[str]:
    """Return the addresses that weren't hinted, and whose drift the look didn't find again."""
    return set(addresses) - _within(hinted, addresses) - _drifted(survey)


def has_news(target: Target, survey: Survey, drift: Sequence[Finding]) -> bool:
    """Whether the look opens, changes or closes any of the target's drift."""
    known = {finding.address: finding.subject for finding in drift}
    found = (*not_ignored(target, survey.unmanaged), *not_ignored(target, survey.changes))
    now = {change.address: change for change in found}
    return any(known.get(address) != change for address, change in now.items()) or any(
        survey.says_of(subject) is Seen.RIGHT for subject in known.values()
    )
