"""The `assign` verb."""

import re

from driftgate_core.commands import owning
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages.reply import Reply
from driftgate_core.model.actor import is_group, platform_of
from driftgate_core.text import clip, suggestion

# A mention, as it arrives from Slack or Discord.
_MENTION = re.compile(r"@([UW][A-Z0-9]+)|<@!?(\d{1,20})>")


@handler(
    owning.ID,
    Param("person", "A mention, a name under [people], or an account.", required=True),
)
async def handle(call: Call) -> Reply:
    return await owning.give(call, "assign", _account(call, call.value("person")))


def _account(call: Call, word: str) -> str:
    estate, here = call.ctx.estate, platform_of(call.actor.account)
    name = word.removeprefix("@").rstrip(".,").casefold()
    if name == "me":
        return call.actor.account
    linked = [account for account, person in estate.people.items() if person.casefold() == name]
    if linked:
        return next((account for account in linked if platform_of(account) == here), linked[0])
    if here != "cli" and (mention := _MENTION.fullmatch(word)):
        return f"{here}:{mention[1] or mention[2]}"
    granted = {
        account
        for environment in call.environments.values()
        for accounts in environment.roles.values()
        for account in accounts
        if not is_group(account)
    }
    for account in sorted({*granted, *estate.people}):
        if account.casefold() in (name, f"{here}:{name}"):
            return account
    advice = suggestion(name, estate.people.values()) or (
        " Mention them, or give a name under [people] or an account that has a role."
    )
    raise Refusal(Code.NOT_FOUND, f"There is no person “{clip(word, 80)}” here.{advice}")
