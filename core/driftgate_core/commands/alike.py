"""`approve ID --alike`: showing the proposals with the same change, and approving that list."""

from driftgate_core.commands import views
from driftgate_core.commands.call import Call
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import later as later_text
from driftgate_core.messages import rollout as rollout_text
from driftgate_core.messages.reply import Reply
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.slot import Slot
from driftgate_core.policy import later
from driftgate_core.policy.rollout import token
from driftgate_core.policy.when import Named, When
from driftgate_core.workflows.approval import rollout


def _as_typed(when: When | None) -> str:
    """Write a time so that it means the same whenever, and by whomever, the button is pressed."""
    if isinstance(when, Slot):
        return f" at {when.start.isoformat(timespec='seconds')}"
    return {None: "", Named.NOW: " now", Named.WINDOW: " in window"}[when]


async def show(call: Call, first: Proposal, when: When | None) -> Reply:
    async with call.ctx.store.read() as reader:
        offer = await rollout.offer(call.ctx, reader, call.actor, first.id, when)
    if len(offer.members) == 1:
        raise Refusal(
            Code.NOT_FOUND,
            f"No other proposal that you can approve has the same change as #{first.id}. "
            f"“approve {first.id}” approves it alone.",
        )
    slot, confirm = later.agreed(offer.members[0], call.ctx.estate), token(offer.members)
    command = f"approve {first.id}{_as_typed(when)} --alike --confirm {confirm}"
    timing = later_text.timing(slot) if slot else ()
    listed = [
        {"id": each.id, "target": each.target, "digest": each.plan.digest} for each in offer.members
    ]
    return Reply(
        rollout_text.offer(offer.members, offer.left_out, timing, command),
        {"alike": listed, "confirm": confirm},
    )


async def approve(call: Call, first: Proposal, when: When | None) -> Reply:
    voted = await rollout.confirm(call.ctx, call.actor, first.id, when, call.value("confirm"))
    approved = [each for each in voted if each.state is State.APPROVED]
    pending = [each for each in voted if each.state is State.PENDING]
    slot = later.agreed(voted[0], call.ctx.estate)
    results = [{"id": each.id, "ok": True, "proposal": views.proposal(each)} for each in voted]
    return Reply(
        rollout_text.confirmed(approved, pending, later_text.timing(slot) if slot else ()),
        {"results": results},
        started=tuple(sorted(each.id for each in approved if each.is_due(call.ctx.clock.now()))),
    )
