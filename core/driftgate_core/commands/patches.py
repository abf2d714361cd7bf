"""Proposing a change to the code, for `accept`, `add-server` and `add-ssh-key`."""

from collections.abc import Sequence
from dataclasses import replace

from driftgate_core.commands import views
from driftgate_core.commands.call import Call
from driftgate_core.commands.roles import require_operator
from driftgate_core.commands.suppressing import propose_the_rest
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import suppressions as suppression_text
from driftgate_core.messages.message import text
from driftgate_core.messages.reply import Reply
from driftgate_core.model.catalog import Order
from driftgate_core.model.estate import Role
from driftgate_core.model.target import Target
from driftgate_core.policy import access
from driftgate_core.workflows.drift.patch_code import amend

_REQUIREMENTS = {
    "accept": "Drift can't be written into this target's code. Edit it by hand.",
    "add-server": "This command needs a target that has an inventory.",
    "add-ssh-key": "This command needs a target that has ssh_keys set.",
}


def require_patchable(call: Call, target: Target, verb: str) -> None:
    require_operator(call, target, "propose a change to the code")
    if verb not in target.patch_verbs:
        raise Refusal(
            Code.NO_PATCH, f"No patch can be made for {target.name}. {_REQUIREMENTS[verb]}"
        )


async def propose_patch(
    call: Call, target: Target, patch_kind: Order, addresses: Sequence[str] = ()
) -> Reply:
    await call.waiting(f"Making a patch for {target.name}, and trying it…")
    by_operator = access.has_role(call.actor, Role.OPERATOR, call.rules_of(target.name))
    made = await amend(
        call.ctx, call.actor.account, target, patch_kind, addresses, by_operator=by_operator
    )
    await propose_the_rest(call, made.closed)
    async with call.ctx.store.read() as reader:
        suppressions = await reader.suppressions.on_targets([target.name])
    waiting = [
        text(suppression_text.why_blocked(suppression))
        for suppression in suppressions
        if suppression.blocks and suppression.sent == made.sent
    ]
    message = replace(made.message, blocks=(*made.message.blocks, *waiting))
    data = {"target": target.name, "patch": views.patch(made.patch), "sent": views.sent(made.sent)}
    brief = replace(made.message, blocks=made.message.blocks[-1:])
    return Reply(message, data, brief=brief, file=None if made.sent else made.file)
