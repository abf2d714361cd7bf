"""The `revert` verb."""

from driftgate_core.commands import params
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param, Subject
from driftgate_core.commands.patches import propose_patch
from driftgate_core.commands.replies import ask, requested
from driftgate_core.commands.roles import require_operator
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import forms
from driftgate_core.messages.reply import Reply
from driftgate_core.model.catalog import Order
from driftgate_core.model.proposal import Proposal, Receipt
from driftgate_core.model.restoration import is_by_patch
from driftgate_core.redaction import HIDDEN
from driftgate_core.text import clip, some
from driftgate_core.workflows.approval.order import propose_order
from driftgate_core.workflows.proposals.reverts import already_reverted


@handler(
    Param("id", params.ID_HELP, subject=Subject.REVERTIBLE), params.PLAN, asks=True, proposes=True
)
async def handle(call: Call) -> Reply:
    done = await call.proposal()
    target = call.target(done.target)
    require_operator(call, target, "revert")
    call.about = (done.target, done.id)
    receipt = done.receipt
    if not done.state.final:
        raise Refusal(Code.WRONG_STATE, f"#{done.id} hasn't finished. “cancel {done.id}” stops it.")
    if receipt is None or not done.was_applied:
        raise Refusal(Code.WRONG_STATE, f"#{done.id} changed nothing, so there is nothing to undo.")
    if receipt.inverse is None:
        raise Refusal(Code.NO_INVERSE, _why_not(done, receipt))
    async with call.ctx.store.read() as reader:
        if why := await already_reverted(reader, done.id):
            raise Refusal(Code.WRONG_STATE, why)
    if call.request.clicked:
        return ask(forms.revert(done))
    if is_by_patch(receipt.inverse):
        if call.actor.is_agent:
            raise Refusal(
                Code.NO_PATCH,
                f"Reverting #{done.id} changes the code, which only a person can ask for. "
                f"An operator can say “revert {done.id}”.",
            )
        args = {"fix": str(done.id), "earlier": receipt.inverse.saved}
        return await propose_patch(call, target, Order("revert", args))
    await call.waiting(f"Previewing the revert of #{done.id}…")
    proposal = await propose_order(
        call.ctx,
        call.actor,
        target,
        receipt.inverse,
        reverts=done.id,
        agent_request=call.request.agent_request,
    )
    return requested(call, proposal)


def _why_not(done: Proposal, receipt: Receipt) -> str:
    sentences = [f"#{done.id} can't be reverted from here."]
    if not done.plan.order:
        sentences.append("Its receipt has no exact values to restore, so make the change by hand.")
    secret = {
        f"{diff.attribute} of {change.address}": None
        for change in done.plan.changes
        for diff in change.diffs
        if HIDDEN in (diff.before or "")
    }
    if secret:
        sentences.append(f"No secret is kept, so these are lost: {some(list(secret), 3)}.")
    before = "\n".join(
        f"{name}\n  {clip(was, 600)}" for name, was in receipt.snapshot.items() if was
    )
    kept = f"\nAs it was before:\n{clip(before, 2000)}" if before else ""
    return " ".join([*sentences, *done.plan.revert]) + kept
