"""Proposing the action that `why` offered, if a new look still finds that it fits."""

from driftgate_core.commands.call import Call
from driftgate_core.commands.replies import changed
from driftgate_core.commands.roles import require_operator
from driftgate_core.commands.why import subject
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages.reply import Reply
from driftgate_core.model.diagnosis import Inquiry
from driftgate_core.model.finding import SUPPRESSED, Finding
from driftgate_core.model.target import Target
from driftgate_core.policy.inquiries import inquiry_for
from driftgate_core.text import clip
from driftgate_core.workflows.approval.order import propose_order
from driftgate_core.workflows.findings.health_findings import ON_A_PROPOSAL
from driftgate_core.workflows.health.diagnosis import diagnose


async def _asked(call: Call) -> tuple[Target, Inquiry, Finding | None]:
    first, *rest = call.args["finding"]
    asked = await subject.read(call.with_args(target=[first], object=rest))
    if isinstance(asked, subject.OnTarget):
        return asked.target, asked.inquiry, None
    finding = subject.by_urgency(asked)[0]
    if not finding.target or (inquiry := inquiry_for(finding)) is None:
        raise Refusal(
            Code.NOTHING_TO_FIX, f"F{finding.id} names no workload. Try “fix F{finding.id}”."
        )
    return call.target(finding.target), inquiry, finding


async def answer(call: Call, action: str) -> Reply:
    target, inquiry, finding = await _asked(call)
    require_operator(call, target, "propose a fix")
    await call.waiting(f"Planning {target.name}…")
    found = await diagnose(call.ctx, target.name, inquiry)
    if found.offer is None or found.offer.action != action.lower():
        raise Refusal(
            Code.NOTHING_TO_FIX,
            f"{clip(action, 40)} doesn't fit {found.about or target.name} now, so nothing was "
            f"proposed. {found.cause} Ask “why” again.",
        )
    card = finding.card if finding else None
    proposal = await propose_order(
        call.ctx,
        call.actor,
        target,
        found.offer,
        requested=False,
        under=None if card in (ON_A_PROPOSAL, SUPPRESSED) else card,
        agent_request=call.request.agent_request,
    )
    return changed(call, proposal)
