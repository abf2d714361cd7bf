"""The verbs that propose a change to the code: accept, add-server and add-ssh-key."""

from collections.abc import Sequence
from dataclasses import replace

from driftgate_core.commands import naming, views
from driftgate_core.commands.approvals import require_operator
from driftgate_core.commands.call import Call
from driftgate_core.commands.mute import propose_the_rest
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import suppressions as words
from driftgate_core.messages.message import code, say, text
from driftgate_core.messages.reply import Reply
from driftgate_core.model.catalog import Order
from driftgate_core.model.symptom import Kind
from driftgate_core.model.target import Target
from driftgate_core.policy import additions
from driftgate_core.workflows.drift.patch_code import amend
from driftgate_core.workflows.findings import suppressions

_TAKES = {
    "accept": "That takes a Terraform root or Kubernetes manifests. Edit this one's code by hand.",
    "add-server": "That takes an Ansible target or a service, with an inventory.",
    "add-ssh-key": "That takes an Ansible target or a service, with ssh_keys set.",
}


def _require(call: Call, target: Target, verb: str) -> None:
    require_operator(call, target, "propose a change to the code")
    if verb not in target.amendments:
        raise Refusal(Code.NO_PATCH, f"No patch can be made for {target.name}. {_TAKES[verb]}")


async def _propose(
    call: Call, target: Target, patch_kind: Order, addresses: Sequence[str] = ()
) -> Reply:
    await call.waiting(f"Making a patch for {target.name}, and trying it…")
    made = await amend(call.ctx, call.actor.account, target, patch_kind, addresses)
    await propose_the_rest(call, made.closed)
    async with call.ctx.store.read() as reader:
        held = await reader.suppressions.on_targets([target.name])
    waiting = [text(words.why_blocked(it)) for it in held if it.blocks and it.sent == made.sent]
    message = replace(made.message, blocks=(*made.message.blocks, *waiting))
    data = {"target": target.name, "patch": views.patch(made.patch), "sent": views.sent(made.sent)}
    brief = replace(made.message, blocks=made.message.blocks[-1:])
    return Reply(message, data, brief=brief, file=None if made.sent else made.file)


async def accept(call: Call) -> Reply:
    name, findings = await naming.open_findings(call, call.args["finding"])
    if any(each.kind is not Kind.DRIFT for each in findings):
        raise Refusal(Code.NO_PATCH, "Only drift can be accepted. “mute” quiets anything else.")
    target = call.target(name)
    _require(call, target, "accept")
    async with call.ctx.store.read() as reader:
        held = await suppressions.on(reader, name)
    sent = {address: hold for address, hold in held.items() if hold.taken is not None}
    if addresses := [each.address for each in findings if each.address not in sent]:
        whole = any(
            naming.proposal_number(word) or call.find_target(word) for word in call.args["finding"]
        )
        return await _propose(
            call, target, Order("accept", {"only": "by hand"} if whole else {}), addresses
        )
    hold = sent[findings[0].address]
    message = say(code(hold.address), " is already ", words.why(hold, call.ctx.estate), ".")
    return Reply(message, {"target": name, "patch": None, "sent": views.sent(hold.sent)})


async def add_server(call: Call) -> Reply:
    target = call.target(call.value("target"))
    _require(call, target, "add-server")
    given = {key: call.value(key) for key in additions.SERVER if call.value(key)}
    return await _propose(call, target, Order("add-server", additions.server(given)))


async def add_ssh_key(call: Call) -> Reply:
    target = call.target(call.value("target"))
    _require(call, target, "add-ssh-key")
    return await _propose(call, target, Order("add-ssh-key", additions.ssh_key(call.value("key"))))
