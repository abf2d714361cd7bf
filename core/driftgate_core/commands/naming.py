"""Which findings a word names. `#4` is always a proposal, and `F4` a finding."""

from collections.abc import Iterable, Sequence

from driftgate_core import finding_lists
from driftgate_core.commands.call import Call
from driftgate_core.errors import Code, Refusal
from driftgate_core.model.actor import platform_of
from driftgate_core.model.finding import Finding, FindingState
from driftgate_core.model.plan import Change
from driftgate_core.model.proposal import Proposal
from driftgate_core.model.symptom import Kind
from driftgate_core.text import as_id, clip, some, suggestion


def require_open(findings: Iterable[Finding], code: Code) -> None:
    for each in (it for it in findings if it.state is not FindingState.OPEN):
        raise Refusal(code, f"F{each.id} is already {each.state}. “findings” lists what is open.")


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
    """`F5` is a finding, even where a target is called f5."""
    if call.value("plan") and proposal_number(word) is None:
        raise Refusal(Code.USAGE, "--plan checks a card, so it goes with a number such as #4.")
    if word.startswith("F") and finding_lists.read(word) and word not in call.scopes:
        return None
    return await call.find_name(word)


async def open_findings(call: Call, words: Sequence[str]) -> tuple[str, list[Finding]]:
    """Some on one target, and its name. A target's name stands for all its drift.

    The name of one that has been removed stands for all that it has left.
    """
    found: dict[int, Finding] = {}
    for word in words:
        if name := await whole_target(call, word):
            kinds = [Kind.DRIFT] if name in call.targets else list(Kind)
            async with call.ctx.store.read() as reader:
                more = await reader.findings.open([name], kinds=kinds)
            if not more:
                raise Refusal(
                    Code.NOT_FOUND, f"{name} has no open drift. “findings” lists the rest."
                )
        else:
            more = still_open(await findings(call, word))
        found |= {each.id: each for each in more}
    require_open(found.values(), Code.WRONG_STATE)
    return one_target(found.values()), list(found.values())


def still_open(named: list[Finding]) -> list[Finding]:
    """Some of those on a card may have closed since. If all have, the refusal names one."""
    return [each for each in named if each.state is FindingState.OPEN] or named


async def findings(call: Call, word: str, *, harmless: bool = False) -> list[Finding]:
    """By number, by address, or those on a proposal's card.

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
        found = [await reader.findings.get(number) for numbers in ranges for number in numbers]
    return [each for each in found if each and each.target in scopes]


async def _at_address(call: Call, word: str) -> list[Finding]:
    async with call.ctx.store.read() as reader:
        everything = await reader.findings.open(call.scopes)
    matches = [each for each in everything if each.address == word] or [
        each
        for each in everything
        if word.casefold() in (each.address.casefold(), each.name.casefold())
    ]
    if not matches:
        names = [each.address for each in everything]
        raise _no_finding(word, suggestion(word, [*names, *call.scopes]))
    return matches


async def _open_on(call: Call, proposal: Proposal) -> list[Finding]:
    subjects = proposal.subjects
    async with call.ctx.store.read() as reader:
        return [
            it for it in await reader.findings.open([proposal.target]) if it.address in subjects
        ]


async def on_card(call: Call, proposal: Proposal) -> list[Finding]:
    """A scan keeps a waiting card true. One that has ended may show what is no longer so."""
    if not (found := await _open_on(call, proposal)):
        raise Refusal(
            Code.NOT_FOUND, f"#{proposal.id} is about no open finding. “findings” lists them."
        )
    shown = {change.address: change for change in proposal.plan.changes}
    changed = [
        f"F{each.id}"
        for each in found
        if isinstance(now := each.subject, Change)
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
    """Where someone could be looking at a card with this number, and it is about other things."""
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
