"""The `help` verb."""

from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param, Subject
from driftgate_core.commands.usage import help_for
from driftgate_core.commands.verbs import to_explain
from driftgate_core.messages.reply import Reply


@handler(Param("verb", "The command to explain.", subject=Subject.VERB))
async def handle(call: Call) -> Reply:
    word = call.value("verb")
    return help_for(to_explain(word) if word else None)
