"""The `history` verb."""

from driftgate_core.commands import params, views
from driftgate_core.commands.call import Call, no_proposal
from driftgate_core.commands.handler import handler
from driftgate_core.commands.paging import Page
from driftgate_core.commands.params import Param, Subject
from driftgate_core.messages import rows
from driftgate_core.messages.reply import Reply
from driftgate_core.text import as_id


@handler(
    Param(
        "of", "Only this target's or proposal's.", placeholder="TARGET|ID", subject=Subject.TARGET
    ),
    params.PAGE,
)
async def handle(call: Call) -> Reply:
    word, number = call.value("of"), None
    names: list[str | None] = [*call.targets, *call.absent]
    if word and not await call.find_name(word) and (number := as_id(word)):
        async with call.ctx.store.read() as reader:
            proposal = await reader.proposals.get(number)
        if proposal is None or proposal.target not in names:
            raise no_proposal(number)
    elif word:
        names = [await call.name(word)]
    # An event with no target could be about any environment.
    elif len(call.environments) == len(call.ctx.estate.environments):
        names.append(None)
    page = Page.of(call, "history", word, always=True)
    async with call.ctx.store.read() as reader:
        events = await reader.audit.history(names, number, page.offset, page.limit)
    estate = call.ctx.estate
    return page.reply(
        "events", events, lambda each: rows.event(each, estate), views.event, "No events yet."
    )
