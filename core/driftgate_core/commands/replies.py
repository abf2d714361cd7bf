"""The parts of an answer that several verbs share."""

from dataclasses import replace

from driftgate_core.commands import views
from driftgate_core.commands.call import Call
from driftgate_core.messages import card, ownership, rows
from driftgate_core.messages.message import Form, Line, Message, line, say
from driftgate_core.messages.reply import Reply
from driftgate_core.messages.suppressions import why
from driftgate_core.model.finding import Finding
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.suppression import Suppression


def shown(call: Call, proposal: Proposal) -> Reply:
    data = {"proposal": views.proposal(proposal)} if call.request.wants_json else {}
    return Reply(card.card(proposal, call.ctx.estate), data)


def finding_row(call: Call, finding: Finding, suppression: Suppression | None) -> Line:
    estate = call.ctx.estate
    row = rows.finding(
        finding, call.ctx.clock.now(), why(suppression, estate) if suppression else ()
    )
    owner = ownership.in_row(finding, estate)
    return line(row, "." if owner else "", owner)


def changed(call: Call, proposal: Proposal) -> Reply:
    return replace(shown(call, proposal), brief=say(rows.proposal(proposal, call.ctx.estate)))


def decided(call: Call, proposal: Proposal) -> Reply:
    starts = proposal.state is State.APPROVED and proposal.is_due(call.ctx.clock.now())
    started = (proposal.id,) if starts else ()
    return replace(changed(call, proposal), started=started, announced=True)


def ask(form: Form) -> Reply:
    return Reply(Message(form.title, form.blocks), form=form)


def requested(call: Call, proposal: Proposal) -> Reply:
    """Return the answer to a request. It always gives the result, as the card may be far away."""
    return replace(decided(call, proposal), announced=False)
