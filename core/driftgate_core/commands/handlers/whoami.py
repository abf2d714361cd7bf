"""The `whoami` verb."""

from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.messages.message import Message, bullets, code, line, strong, text
from driftgate_core.messages.reply import Reply
from driftgate_core.policy import access


@handler()
async def handle(call: Call) -> Reply:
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
                line(strong(name), f": {', '.join(granted) or 'may read, with no role'}")
                for name, granted in roles.items()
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
