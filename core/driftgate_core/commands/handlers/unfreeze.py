"""The `unfreeze` verb."""

from dataclasses import replace

from driftgate_core.commands import params, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.messages import notices
from driftgate_core.messages.reply import Reply
from driftgate_core.workflows.proposals import freeze as freezing


@handler(
    replace(params.ENVIRONMENT, help="The environment, or a target that has left a frozen one.")
)
async def handle(call: Call) -> Reply:
    ctx, word = call.ctx, call.value("environment")
    every = {*ctx.estate.environments, *call.differences.environments}
    named = [name for name in every if name.casefold() == word.casefold() and call.sees(name)]
    if not named and (target := call.find_target(word)):
        in_force = await freezing.unfreeze_target(ctx, call.actor, target)
        what, data = target.name, {"environment": target.environment, "target": target.name}
    else:
        configured = [name for name in named if name in call.environments]
        rules = call.rules_for((configured or named)[0]) if named else call.environment(word)
        in_force = await freezing.unfreeze(ctx, call.actor, rules)
        what, data = rules.name, {"environment": rules.name}
    message = notices.freeze(what, in_force, call.actor.account, "unfreeze", ctx.estate)
    return Reply(message, {**data, "freeze": views.freeze(in_force)})
