"""Keeping a finding open when its target has since been pointed at another place.

`deployment/web` in another namespace or cluster is another object, and says nothing of this one.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from driftgate_core.model.survey import Gap, Survey
from driftgate_core.model.symptom import Symptom
from driftgate_core.ports.backend import Memory


async def tied_to_place(
    survey: Survey, memory: Memory, place_of: Callable[[str], str | None]
) -> Survey:
    """Remember where each thing was seen wrong, and hide those last seen somewhere else.

    `place_of` says where this look sought an address, in words that hold no secret. None is for
    an address that it didn't seek.
    """
    # A runbook's playbook keeps memos of its own on the same target.
    memos = (await memory.recall()).items()
    known = {address: memo.data["place"] for address, memo in memos if "place" in memo.data}
    wrong = {change.address: place_of(change.address) for change in survey.changes}
    wrong |= {symptom.address: place_of(symptom.about) for symptom in survey.symptoms}
    unlisted = [it for it in await memory.open_findings() if it.address not in wrong]
    moved = [
        finding
        for finding in unlisted
        if (was := known.get(finding.address)) and place_of(finding.name) not in (None, was)
    ]
    closed = known.keys() - wrong.keys() - {finding.address for finding in unlisted}
    entries: dict[str, dict[str, Any] | None] = dict.fromkeys(closed)
    entries |= {it: {"place": place} for it, place in wrong.items() if known.get(it) != place}
    await memory.remember(entries)
    gaps = (
        Gap(f"{it.name} in {known[it.address]}, where the target no longer looks", it.address)
        for it in moved
    )
    unread = {finding.name for finding in moved if isinstance(finding.subject, Symptom)}
    return replace(survey, gaps=(*gaps, *survey.gaps), health_seen=survey.health_seen - unread)
