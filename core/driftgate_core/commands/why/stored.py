"""Answering `why` with the story of a finding."""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import timedelta

from driftgate_core.commands import views
from driftgate_core.commands.call import Call
from driftgate_core.messages import story
from driftgate_core.messages.message import code, footnote, strong, text
from driftgate_core.messages.reply import Reply
from driftgate_core.model.finding import Finding
from driftgate_core.model.proposal import NEXT, Proposal, State
from driftgate_core.text import some
from driftgate_core.workflows.findings import suppressions

_LOOKS_BACK = timedelta(days=90)


async def _read(call: Call, finding: Finding) -> story.Story:
    names, address = [finding.target], finding.address
    since = min(finding.opened_at, call.ctx.clock.now() - _LOOKS_BACK)
    async with call.ctx.store.read() as reader:
        alike = await reader.finding_search.at_address(finding.target, address, since)
        proposals = await reader.proposals.started_since(names, since)
        proposals += await reader.proposals.in_state(State.DECLINED, *NEXT, targets=names)
        suppression = (await suppressions.on_target(reader, finding.target)).get(address)
    about_it = {
        each.id: each for each in proposals if address in each.subjects and call.shows(each)
    }
    newest_first = [about_it[number] for number in sorted(about_it, reverse=True)]
    return story.Story(
        finding,
        earlier=[each for each in alike if each.kind is finding.kind and each.id < finding.id],
        tried=[each for each in newest_first if each.state.final],
        current=next((each for each in newest_first if not each.state.final), None),
        suppression=suppression,
    )


async def _as_json(proposal: Proposal) -> Mapping[str, object]:
    return await asyncio.to_thread(views.proposal, proposal)


async def answer(call: Call, findings: Sequence[Finding], not_seen: str = "") -> Reply:
    """Tell the story of the first finding. `not_seen` says why there was no fresh look."""
    finding, *others = findings
    told, estate = await _read(call, finding), call.ctx.estate
    notes = [text(strong("Not seen: "), not_seen)] if not_seen else []
    if others := [each for each in others if not each.resolved_at]:
        numbers = some([f"F{each.id}" for each in others])
        notes.append(footnote(f"Also open: {numbers}. Ask as in ", code(f"why F{others[0].id}")))
    data = {
        "target": finding.target or None,
        "diagnosis": None,
        "story": {
            "finding": views.finding(finding, told.suppression),
            "came_back": len(told.earlier),
            "tried": [await _as_json(each) for each in told.tried],
            "current": await _as_json(told.current) if told.current else None,
            "others": [each.id for each in others],
            "not_seen": not_seen or None,
        },
    }
    return Reply(story.message(told, estate, notes), data)
