"""Keeping a finding open when its target has since been pointed at another location.

`deployment/web` in another namespace or cluster is another object, and says nothing of this one.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from driftgate_core.model.survey import Gap, Survey
from driftgate_core.model.symptom import Symptom
from driftgate_core.ports.backend import Memory


async def track_locations(
    survey: Survey, memory: Memory, location_of: Callable[[str], str | None]
) -> Survey:
    """Remember each problem's location, and add a gap for each finding from another location.

    `location_of` returns where this scan looked for an address, as text with no secret, or None if
    it didn't look for it.
    """
    # A runbook's playbook keeps memos of its own on the same target.
    memos = (await memory.recall()).items()
    known = {address: memo.data["place"] for address, memo in memos if "place" in memo.data}
    problems = {change.address: location_of(change.address) for change in survey.changes}
    problems |= {symptom.address: location_of(symptom.about) for symptom in survey.symptoms}
    unlisted = [
        finding for finding in await memory.open_findings() if finding.address not in problems
    ]
    moved = [
        finding
        for finding in unlisted
        if (earlier := known.get(finding.address))
        and location_of(finding.name) not in (None, earlier)
    ]
    closed = known.keys() - problems.keys() - {finding.address for finding in unlisted}
    # A partial plan can come before the findings of the whole one are recorded.
    closed = {address for address in closed if not survey.gap_over(address)}
    entries: dict[str, dict[str, Any] | None] = dict.fromkeys(closed)
    entries |= {
        address: {"place": location}
        for address, location in problems.items()
        if known.get(address) != location
    }
    await memory.remember(entries)
    gaps = (
        Gap(
            f"{finding.name} in {known[finding.address]}, where the target no longer looks",
            finding.address,
        )
        for finding in moved
    )
    unread = {finding.name for finding in moved if isinstance(finding.subject, Symptom)}
    return replace(survey, gaps=(*gaps, *survey.gaps), health_seen=survey.health_seen - unread)
