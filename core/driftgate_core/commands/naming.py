"""Resolving a word in a command to findings. `#4` is always a proposal, and `F4` a finding."""

import asyncio
from collections.abc import Iterable, Sequence

from driftgate_core import card_lists, finding_lists
from driftgate_core.commands.call import Call
from driftgate_core.errors import Code, Refusal
from driftgate_core.model.actor import platform_of
from driftgate_core.model.finding import Finding, FindingState
from driftgate_core.model.plan import Change
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.symptom import Kind
from driftgate_core.steps import in_steps
from driftgate_core.text import as_id, clip, some, suggestion
from driftgate_core.workflows.findings.health_findings import KINDS


def require_open(findings: Iterable[Finding], code: Code) -> None:
    for finding in findings:
        if finding.state is not FindingState.OPEN:
            raise Refusal(
                code, f"F{finding.id} is already {finding.state}. “findings” lists what is open."
            )


def one_target(findings: Iterable[Finding], also: Iterable[str] = ()) -> str:
    first, *others = sorted({*also, *(each.target for each in findings)})
    if others:
        raise Refusal(
            Code.AMBIGUOUS,
            f"That covers {some([first, *others])}. "
            "Give the numbers that “findings” shows, one target at a time.",
        )
    return first


def proposal_number(word: str) -> int | None:
    return as_id(word) if word.startswith("#") else None


async def whole_target(call: Call, word: str) -> str | None:
    """Return the target that the word names, if any. `F5` is a finding, even if a target is f5."""
    if call.value("plan") and proposal_number(word) is None:
        raise Refusal(Code.USAGE, "--plan checks a card, so it goes with a number such as #4.")
    if word.startswith("F") and finding_lists.read(word) and word not in call.scopes:
        return None
    return await call.find_name(word)


async def open_findings(call: Call, words: Sequence[str]) -> tuple[str, list[Finding]]:
    """Return a target's name and the open findings that the words name, all on that target.

    A target's name means all its drift. A removed target's name means all its findings.
    """
    found: dict[int, Finding] = {}
    for word in words:
        found |= {each.id: each for each in await _open_on_one_word(call, word)}
    return one_target(found.values()), list(found.values())


async def _open_on_one_word(call: Call, word: str) -> list[Finding]:
    if name := await whole_target(call, word):
        return await _drift_on(call, name, [name])
    found = still_open(await findings(call, word))
    require_open(found, Code.WRONG_STATE)
    return found


async def _drift_on(call: Call, word: str, names: Sequence[str]) -> list[Finding]:
    kinds = [Kind.DRIFT] if set(names) <= call.targets.keys() else list(Kind)
    async with call.ctx.store.read() as reader:
        if found := await reader.findings.open(names, kinds=kinds):
            return found
    raise Refusal(Code.NOT_FOUND, f"{word} has no open drift. “findings” lists the rest.")


async def whole_environment(call: Call, word: str) -> str | None:
    """Return the environment that the word names, unless a target or a finding has that name."""
    environment = call.as_environment(word)
    if environment is None or call.value("plan") or finding_lists.read(word):
        return None
    return None if await open_called(call, word) else environment


async def open_anywhere(call: Call, word: str) -> list[Finding]:
    """Return the open findings that a word names, on any number of targets.

    An environment means all its drift. A name that several targets share is still ambiguous.
    """
    if environment := await whole_environment(call, word):
        names = [each.name for each in call.targets_in(environment)]
        return await _drift_on(call, environment, names)
    found = await _open_on_one_word(call, word)
    require_unambiguous(word, found)
    return found


def require_unambiguous(word: str, named: Sequence[Finding]) -> None:
    if not (finding_lists.read(word) or card_lists.read(word)):
        one_target(named)


async def targets_with_drift(call: Call, environment: str) -> list[str]:
    return list(dict.fromkeys(each.target for each in await open_anywhere(call, environment)))


def still_open(named: list[Finding]) -> list[Finding]:
    """Return the open findings. If none is open, return all, so that the refusal can name one."""
    return [each for each in named if each.state is FindingState.OPEN] or named


async def findings(call: Call, word: str, *, harmless: bool = False) -> list[Finding]:
    """Return the findings that a word names: by number, by address, or by a proposal's card.

    A `harmless` command takes a bare number for a finding's, even where it could be a proposal's.
    """
    if (number := proposal_number(word)) is not None:
        return await on_card(call, await call.numbered(number))
    if (number := as_id(word)) is not None:
        matches = await _numbered(call, [range(number, number + 1)])
        if not (harmless and matches):
            await _refuse_if_a_card(call, number, matches)
    elif ranges := finding_lists.read(word):
        matches = await _numbered(call, ranges)
    elif card_list := card_lists.read(word):
        return await _on_notice(call, card_list)
    else:
        return await _at_address(call, word)
    if not matches:
        raise _no_finding(word)
    return matches


def _no_finding(word: str, hint: str = "") -> Refusal:
    hint = hint or " “findings” lists them."
    return Refusal(Code.NOT_FOUND, f"There is no finding “{clip(word, 80)}” here.{hint}")


async def _numbered(call: Call, ranges: Sequence[range]) -> list[Finding]:
    if sum(map(len, ranges)) > finding_lists.MOST:
        most = f"{finding_lists.MOST:,}"
        raise Refusal(Code.USAGE, f"Name up to {most} findings, or else their target.")
    scopes = set(call.scopes)
    async with call.ctx.store.read() as reader:
        numbers = [number for each in ranges for number in each]
        stored = {each.id: each for each in await reader.finding_search.numbered(set(numbers))}
    found = (stored.get(number) for number in numbers)
    return [each for each in found if each and each.target in scopes]


async def _on_notice(call: Call, card_list: card_lists.CardList) -> list[Finding]:
    scopes = set(call.scopes)
    async with call.ctx.store.read() as reader:
        shown = card_list.among(await reader.findings.on_card(card_list.card))
    if found := [each for each in shown if each.target in scopes]:
        return found
    raise Refusal(Code.NOT_FOUND, "That card has changed. “findings” lists what is open.")


def called(word: str, candidates: Sequence[Finding]) -> list[Finding]:
    return [each for each in candidates if each.address == word] or [
        finding
        for finding in candidates
        if word.casefold() in (finding.address.casefold(), finding.name.casefold())
    ]


async def open_called(call: Call, word: str) -> list[Finding]:
    """Return the open findings of this address or name. Of other drift, only addresses are read."""
    folded = word.casefold()
    async with call.ctx.store.read() as reader:
        drift = await reader.finding_search.drift_addresses(call.scopes)
        alike = [number async for number in in_steps(drift) if drift[number].casefold() == folded]
        candidates = await reader.finding_search.numbered(alike)
        candidates += await reader.findings.open(call.scopes, kinds=KINDS)
    return called(word, sorted(candidates, key=lambda finding: finding.id))


async def _at_address(call: Call, word: str) -> list[Finding]:
    if matches := await open_called(call, word):
        return matches
    if environment := call.as_environment(word):
        raise call.one_target_needed(environment)
    async with call.ctx.store.read() as reader:
        drift = await reader.finding_search.drift_addresses(call.scopes)
        others = await reader.findings.open(call.scopes, kinds=KINDS)
    names = [*drift.values(), *(each.name for each in others), *call.scopes]
    raise _no_finding(word, await asyncio.to_thread(suggestion, word, names))


async def _open_on(call: Call, proposal: Proposal) -> list[Finding]:
    subjects = proposal.subjects
    async with call.ctx.store.read() as reader:
        return [
            finding
            for finding in await reader.findings.open([proposal.target])
            if finding.address in subjects
        ]


async def on_card(call: Call, proposal: Proposal) -> list[Finding]:
    """Return the open findings on a card.

    A closed card is refused if they have changed since, as scans keep only waiting cards up to
    date.
    """
    if not (found := await _open_on(call, proposal)):
        raise Refusal(
            Code.NOT_FOUND, f"#{proposal.id} is about no open finding. “findings” lists them."
        )
    shown = {change.address: change for change in proposal.plan.changes}
    changed = [
        f"F{finding.id}"
        for finding in found
        if isinstance(now := finding.subject, Change)
        if (now.diffs, now.weakens) != (shown[now.address].diffs, shown[now.address].weakens)
    ]
    if changed and proposal.state.final:
        newer = f"#{proposal.replaced_by}" if proposal.replaced_by else changed[0]
        raise Refusal(
            Code.WRONG_PLAN,
            f"{some(changed, 3)} changed after #{proposal.id}, so nothing was done. "
            f"Read “show {newer}”, then give that number.",
        )
    return found


async def _refuse_if_a_card(call: Call, number: int, matches: Sequence[Finding]) -> None:
    """Refuse a bare number that could also mean a visible card about other findings."""
    async with call.ctx.store.read() as reader:
        proposal = await reader.proposals.get(number)
    if proposal is None or not call.shows(proposal):
        return
    carded = await _open_on(call, proposal)
    in_view = carded or not proposal.state.final or number in await call.cards_here()
    if not in_view or (carded and [each.id for each in carded] == [each.id for each in matches]):
        return
    # A shell would take a bare # for a comment.
    typed = f"'#{number}'" if platform_of(call.actor.account) == "cli" else f"#{number}"
    card = f"“{typed}” for the proposal on {proposal.target}"
    if not matches:
        raise _no_finding(f"F{number}", f" Say {card}.")
    where = f"{clip(matches[0].name, 80)} on {matches[0].target or 'no target'}"
    raise Refusal(
        Code.AMBIGUOUS,
        f"{number} could be two things, so nothing was done. "
        f"Say {card}, or “F{number}” for the finding about {where}.",
    )
