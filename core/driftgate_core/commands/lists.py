"""The verbs that only look."""

from dataclasses import replace

from driftgate_core.commands import naming, views
from driftgate_core.commands.call import Call, no_proposal
from driftgate_core.commands.paging import Page
from driftgate_core.messages import card, plan_text, rows
from driftgate_core.messages.message import (
    Line,
    Message,
    bullets,
    code,
    line,
    strong,
    text,
    verbatim,
)
from driftgate_core.messages.reply import Reply
from driftgate_core.messages.suppressions import why
from driftgate_core.model.finding import Finding, Remedy
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.suppression import Suppression
from driftgate_core.model.symptom import Symptom
from driftgate_core.policy import access
from driftgate_core.text import as_id
from driftgate_core.workflows.findings import suppressions


def shown(call: Call, proposal: Proposal) -> Reply:
    return Reply(card.card(proposal, call.ctx.estate), {"proposal": views.proposal(proposal)})


async def targets(call: Call) -> Reply:
    page, now = Page.of(call, "targets"), call.ctx.clock.now()
    async with call.ctx.store.read() as reader:
        statuses, counts = await reader.statuses.all(), await reader.findings.count_open()
    items = [
        (target, call.status_of(name, statuses, counts.get(name, 0)), counts.get(name, 0))
        for name, target in sorted(call.targets.items())
    ]
    return page.reply(
        "targets",
        page.cut(items),
        lambda item: rows.target(*item, now),
        lambda item: views.target(*item),
        "No target is configured here.",
    )


def _row(call: Call, finding: Finding, hold: Suppression | None) -> Line:
    return rows.finding(finding, call.ctx.clock.now(), why(hold, call.ctx.estate) if hold else ())


async def findings(call: Call) -> Reply:
    names = [await call.name(word)] if (word := call.value("target")) else call.scopes
    page = Page.of(call, "findings", call.value("target"))
    async with call.ctx.store.read() as reader:
        items = await reader.findings.open(names, page.offset, page.limit)
        held = await suppressions.across(reader, names)
    return page.reply(
        "findings",
        [(each, held.get((each.target, each.address))) for each in items],
        lambda pair: _row(call, *pair),
        lambda pair: views.finding(*pair),
        "No open finding.",
    )


async def pending(call: Call) -> Reply:
    page, environments = Page.of(call, "pending"), call.environments
    async with call.ctx.store.read() as reader:
        items = await reader.proposals.in_state(State.PENDING, targets=call.targets)
    return page.reply(
        "proposals",
        page.cut([each for each in items if each.environment in environments]),
        lambda each: rows.proposal(each, call.ctx.estate),
        views.proposal,
        "Nothing is waiting for approval.",
    )


async def show(call: Call) -> Reply:
    word = call.value("id")
    if as_id(word) is None and as_id(word, "f") is not None:
        return await _show_finding(call, word)
    proposal = await call.proposal()
    message = card.card(proposal, call.ctx.estate, in_full=True)
    if receipt := proposal.receipt:
        parts = {"Output": receipt.output, "Advice": receipt.advice}
        record = [(text(strong(name)), verbatim(part)) for name, part in parts.items() if part]
        message = replace(message, blocks=sum(record, message.blocks))
    return replace(shown(call, proposal), message=message)


async def _show_finding(call: Call, word: str) -> Reply:
    (finding,) = await naming.findings(call, word)
    async with call.ctx.store.read() as reader:
        hold = (await suppressions.on(reader, finding.target)).get(finding.address)
    if isinstance(subject := finding.subject, Symptom):
        detail = "\n".join([subject.summary, *subject.evidence])
    else:
        detail = plan_text.detail(subject, past=finding.remedy is Remedy.NOTHING_TO_APPLY)
    message = Message(
        title=f"Finding F{finding.id} ({finding.state})",
        blocks=(
            text(_row(call, finding, hold)),
            verbatim(detail),
        ),
    )
    return Reply(message, {"finding": views.finding(finding, hold)})


async def history(call: Call) -> Reply:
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


async def whoami(call: Call) -> Reply:
    actor, estate = call.actor, call.ctx.estate
    visible = access.visible(actor, call.request.origin, estate)
    roles = {name: access.roles_of(actor, each) for name, each in visible.items()}
    person = estate.people.get(actor.account)
    blocks = [text("You are ", code(actor.account), f", linked to {person}." if person else ".")]
    if actor.outsider:
        blocks.append(text("As a guest, outsider or bot, you hold only roles given to your ID."))
    if roles:
        blocks.append(
            bullets(
                line(strong(name), f": {', '.join(held) or 'may read, with no role'}")
                for name, held in roles.items()
            )
        )
    else:
        blocks.append(text(str(access.nothing_visible(actor, call.request.origin, estate))))
    data = {
        "actor": actor.account,
        "person": person,
        "groups": sorted(actor.groups),
        "roles": roles,
    }
    return Reply(Message(blocks=tuple(blocks)), data)
