"""The `actions` verb."""

from driftgate_core.commands import views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.places import WHERE
from driftgate_core.commands.tiers import TIER_TEXT, action_tier
from driftgate_core.messages.message import (
    Block,
    Button,
    Message,
    bullets,
    code,
    line,
    strong,
    text,
)
from driftgate_core.messages.reply import Reply
from driftgate_core.policy import orders
from driftgate_core.text import some

_MOST_TARGETS = 20


@handler(WHERE)
async def handle(call: Call) -> Reply:
    targets = [each for each in call.chosen_targets("target") if each.actions]
    blocks: list[Block] = [text("No target here has actions.")]
    buttons = []
    if len(targets) == 1:
        (target,) = targets
        rows = (
            line(code(orders.usage(action, target.name)), f" {action.summary} ")
            + line(TIER_TEXT[action_tier(call, target, action)])
            for action in target.actions
        )
        blocks = [bullets(rows)]
        buttons = [
            Button(f"{action.name}…", f"run {action.name} {target.name}", form_only=True)
            for action in target.actions
        ]
    elif targets:
        shown = targets[:_MOST_TARGETS]
        names = (
            line(
                strong(listed_target.name), f": {some([a.name for a in listed_target.actions], 12)}"
            )
            for listed_target in shown
        )
        blocks = [bullets(names), text(code("actions TARGET"), " shows what each one takes.")]
        buttons = [Button(each.name, f"actions {each.name}") for each in shown]
    listed = [
        views.action(target, action, action_tier(call, target, action))
        for target in targets
        for action in target.actions
    ]
    return Reply(Message("Actions", tuple(blocks), buttons=tuple(buttons)), {"actions": listed})
