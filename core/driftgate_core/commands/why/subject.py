"""What `why` was asked about: a target, an object on it, findings, or the thread's card."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from driftgate_core.commands import naming
from driftgate_core.commands.call import Call
from driftgate_core.errors import Code, Refusal
from driftgate_core.model.diagnosis import Inquiry
from driftgate_core.model.finding import Finding, FindingState
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.symptom import Kind
from driftgate_core.model.target import Target
from driftgate_core.text import as_id
from driftgate_core.workflows.findings.health_findings import most_urgent_first

_NAMESPACE_OPTION = re.compile(r"(?:^| )-n[ =](\S+)")


@dataclass(frozen=True)
class OnTarget:
    target: Target
    inquiry: Inquiry


def by_urgency(findings: Sequence[Finding]) -> list[Finding]:
    """Put what is open first, and what is unhealthy before what has only drifted."""
    return sorted(
        findings,
        key=lambda each: (
            each.state is not FindingState.OPEN,
            each.kind is Kind.DRIFT,
            most_urgent_first(each),
            -each.id,
        ),
    )


def _inquiry(call: Call, words: str) -> Inquiry:
    option = _NAMESPACE_OPTION.search(words)
    namespace = option[1] if option else call.value("namespace")
    return Inquiry(_NAMESPACE_OPTION.sub("", words).strip(" ?,"), namespace)


def _is_number(word: str) -> bool:
    return as_id(word, "f") is not None


async def read(call: Call) -> OnTarget | list[Finding]:
    first, rest = call.value("target").rstrip("?"), call.value("object")
    if not first and not rest:
        return await _in_thread(call)
    if first and await naming.whole_target(call, first):
        target, inquiry = call.target(first), _inquiry(call, rest)
        if not _is_number(inquiry.name):
            return OnTarget(target, inquiry)
        found = await _numbered(call, inquiry.name)
        if found[0].target != target.name:
            raise Refusal(Code.NOT_FOUND, f"That isn't on {target.name}. Say “why {inquiry.name}”.")
        return found
    if _is_number(first) and not rest:
        return await _numbered(call, first)
    return await _without_target(call, first, rest)


async def _without_target(call: Call, first: str, rest: str) -> OnTarget | list[Finding]:
    words = f"{first} {rest}".strip()
    clusters = [each for each in call.targets.values() if call.ctx.diagnoser_of(each.name)]
    if len(clusters) == 1 and ("/" in first or not first):
        return OnTarget(clusters[0], _inquiry(call, words))
    found = await naming.open_called(call, words)
    if not found:
        return OnTarget(call.target(first or rest), Inquiry())
    naming.one_target(found)
    return found


async def _numbered(call: Call, word: str) -> list[Finding]:
    if (number := naming.proposal_number(word)) is not None:
        return await _on_proposal(call, await call.numbered(number))
    return await naming.findings(call, word)


async def _on_proposal(call: Call, proposal: Proposal) -> list[Finding]:
    """Return the findings that a card shows, even if they have been closed since."""
    addresses = proposal.subjects | {symptom.address for symptom in proposal.symptoms}
    names = [proposal.target]
    async with call.ctx.store.read() as reader:
        found = await reader.findings.changed_since(names, proposal.created_at, tuple(Kind))
        found += await reader.findings.open(names)
    if newest := {each.address: each for each in found if each.address in addresses}:
        return list(newest.values())
    raise Refusal(
        Code.NOT_FOUND,
        f"#{proposal.id} is about no finding. “why {proposal.target}” looks at its target.",
    )


async def _in_thread(call: Call) -> OnTarget | list[Finding]:
    origin, scopes = call.request.origin, call.scopes
    if origin.channel and origin.thread:
        async with call.ctx.store.read() as reader:
            key = await reader.outbox.key_of_thread(origin.channel, origin.thread)
            shown = await reader.findings.on_card(key) if key else []
            if key and not shown:
                drift = reader.finding_search.open_or_since(
                    scopes, call.ctx.clock.now(), [Kind.DRIFT]
                )
                shown = [f async for f in drift if f.notice == key and not f.resolved_at]
        if visible := [each for each in shown if each.target in scopes]:
            return visible
        if await call.cards_here():
            return await _on_proposal(call, await call.proposal())
    if len(call.targets) == 1:
        return OnTarget(next(iter(call.targets.values())), _inquiry(call, ""))
    raise Refusal(
        Code.USAGE,
        "Why what? Name a target, as in “why shop deployment/web”, or a finding, as in “why F4”. "
        "In a card's thread, “why” is enough.",
    )
