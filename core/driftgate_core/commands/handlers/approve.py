"""The `approve` verb."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from driftgate_core.commands import alike, params, several
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param, Shape
from driftgate_core.commands.replies import ask, decided
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import card
from driftgate_core.messages import later as later_text
from driftgate_core.messages.message import line, say
from driftgate_core.messages.reply import Reply
from driftgate_core.policy import gate, later
from driftgate_core.policy.when import When, read
from driftgate_core.text import as_id
from driftgate_core.workflows.approval import decide
from driftgate_core.workflows.runtime import dependencies


@handler(
    params.PENDING_IDS,
    Param("when", "For later: at 02:00, in 2h or in window. In your time zone.", Shape.WORDS),
    Param(
        "alike",
        "List the proposals with the same change, to approve them together.",
        Shape.FLAG,
        option=True,
    ),
    Param("confirm", "Approve the list that --alike showed.", option=True, placeholder="TOKEN"),
    params.PLAN,
    asks=True,
)
async def handle(call: Call) -> Reply:
    estate, typed = call.ctx.estate, call.value("when")
    timezone = later.timezone_of(call.actor, estate)
    if call.request.clicked and typed == "later":
        proposal = await call.proposal(to_vote=True)
        gate.check_voter(proposal, call.actor, estate, break_glass=False, for_later=True)
        return ask(later_text.form(proposal, estate.environment(proposal.environment), timezone))
    words = call.args.get("when", [])
    if len(words) == 1 and "id" not in call.args and not await call.cards_here():
        # Outside a card's thread, a lone word was meant as the number.
        call.args, typed = {**call.args, "id": words}, ""
    when = read(typed, call.ctx.clock.now(), timezone) if typed else None
    if "alike" not in call.args and "confirm" not in call.args:
        return await several.for_each(
            call, "approve", "id", partial(_approve, when), _upstream_first
        )
    if len(call.args.get("id", ())) > 1:
        raise Refusal(Code.USAGE, "--alike finds the others itself, so give it one number.")
    first = await call.proposal(to_vote=True)
    return await (alike.approve if "confirm" in call.args else alike.show)(call, first, when)


async def _upstream_first(call: Call, words: Sequence[str]) -> list[str]:
    """Order a batch, since a run may start before the next proposal is approved."""
    async with call.ctx.store.read() as reader:
        known = await dependencies.recall(reader, call.ctx.estate)
        numbers = {word: number for word in words if (number := as_id(word)) is not None}
        found = {word: await reader.proposals.get(number) for word, number in numbers.items()}
    depths = {word: known.depth(each.target) for word, each in found.items() if each}
    return sorted(words, key=lambda word: depths.get(word, 0))


async def _approve(when: When | None, call: Call) -> Reply:
    estate, proposal = call.ctx.estate, await call.proposal(to_vote=True)
    voted = await decide.approve(call.ctx, call.actor, proposal.id, when)
    if not (slot := later.agreed(voted, estate)):
        return decided(call, voted)
    # Always answered, so that they see how the time was read.
    theirs = replace(slot, timezone=later.timezone_of(call.actor, estate))
    needs = () if voted.slot else line(" It needs ", card.needs(voted, estate))
    has = "is approved" if voted.slot else "has an approval"
    brief = say(f"#{voted.id} on {voted.target} {has} for ", later_text.timing(theirs), needs)
    return replace(decided(call, voted), brief=brief, announced=False)
