"""The text of `help`, for chat and for the command line."""

from driftgate_core.commands.verbs import VERBS, Verb
from driftgate_core.messages.message import Block, Message, bullets, code, line, strong, text
from driftgate_core.messages.reply import Reply


def help_for(verb: Verb | None) -> Reply:
    blocks: list[Block] = []
    if verb:
        blocks += [text(code(verb.usage)), text(verb.summary)]
        if verb.params:
            blocks.append(bullets(line(code(each.usage), f" {each.help}") for each in verb.params))
    else:
        for title, acts in (("Look", False), ("Act", True)):
            verbs = [each for each in VERBS.values() if each.acts is acts]
            blocks.append(text(strong(title)))
            blocks.append(bullets(line(code(each.name), f" {each.summary}") for each in verbs))
        blocks.append(text(code("help VERB"), " shows what a command takes."))
    described = [
        {
            "name": described_verb.name,
            "usage": described_verb.usage,
            "summary": described_verb.summary,
        }
        for described_verb in ([verb] if verb else VERBS.values())
    ]
    return Reply(Message(blocks=tuple(blocks)), {"verbs": described})
