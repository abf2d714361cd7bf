"""The `actions` verb."""

from driftgate_core.commands import views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param, Subject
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


@handler(Param("target", "Only this target's.", subject=Subject.TARGET))
async def handle(call: Call) -> Reply:
    targets = [each for each in call.chosen_targets("target") if each.actions]
    blocks: list[Block] = [text("No target here has actions.")]
    buttons = []
    if len(targets) == 1:
        (target,) = targets
        rows = (
            line(code(orders.usage(it, target.name)), f" {it.summary} ")
            + line(TIER_TEXT[action_tier(call, target, it)])
            for it in target.actions
        )
        blocks = [bullets(rows)]
        buttons = [
            Button(f"{it.name}…", f"run {it.name} {target.name}", form_only=True)
            for it in target.actions
        ]
    elif targets:
        shown = targets[:_MOST_TARGETS]
        names = (
            line(strong(it.name), f": {some([a.name for a in it.actions], 12)}") for it in shown
        )
        blocks = [bullets(names), text(code("actions TARGET"), " shows what each one takes.")]
        buttons = [Button(each.name, f"actions {each.name}") for each in shown]
    listed = [
        views.action(target, each, action_tier(call, target, each))
        for target in targets
        for each in target.actions
    ]
    return Reply(Message("Actions", tuple(blocks), buttons=tuple(buttons)), {"actions": listed})
