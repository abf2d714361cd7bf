"""Checks the Discord bot's setup. Nothing is posted."""

from collections.abc import AsyncIterator

import discord

from driftgate_adapters.chat.discord.api import Api
from driftgate_adapters.chat.discord.manifest import PERMISSIONS, invite
from driftgate_adapters.checkup import Check, Verdict
from driftgate_core.errors import ChatUnavailable, MessageRejected
from driftgate_core.model.estate import Estate


async def checkup(api: Api, estate: Estate) -> AsyncIterator[Check]:
    # Each role, and whether the bot can notify it.
    roles: dict[str, bool] = {}
    try:
        async with api.calling() as client:
            name = client.user
        yield Check("Discord token", Verdict.OK, f"logged in as {name}")
        for channel in estate.channels("discord"):
            async with api.calling() as client:
                problem = await _problem(client, int(channel.partition(":")[2]), roles)
            verdict = Verdict.FAILED if problem else Verdict.OK
            yield Check(channel, verdict, problem or "the bot has every permission it needs")
    except (ChatUnavailable, MessageRejected) as error:
        yield Check("Discord token", Verdict.FAILED, str(error))
        return
    pinged = {
        group
        for environment in estate.environments.values()
        for named in (environment.ping, *(step.to for step in environment.escalate))
        for group in named
        if group.startswith("discord-role:")
    }
    for role in sorted(estate.grants("discord-role") | pinged) if roles else ():
        if role in pinged and roles.get(role) is False:
            advice = (
                "Allow anyone to mention it, in the role's settings, or its pings notify nobody."
            )
            yield Check(role, Verdict.FAILED, advice)
        elif role in roles:
            yield Check(role, Verdict.OK, "the role exists")
        else:
            yield Check(
                role, Verdict.FAILED, "It isn't in any configured channel's server. Check the ID."
            )


async def _problem(client: discord.Client, number: int, roles: dict[str, bool]) -> str | None:
    try:
        found = await client.fetch_channel(number)
    except (discord.NotFound, discord.Forbidden):
        link = invite(client.application_id)
        return f"The bot can't see it. Check the ID, let the bot view it, or invite it: {link}"
    if not isinstance(found, discord.TextChannel) or client.user is None:
        return "It isn't a text channel, so cards can't have threads there. Choose another."
    guild = await client.fetch_guild(found.guild.id)
    # Fetched through its server, a channel knows the roles that its permissions depend on.
    channel = await guild.fetch_channel(number)
    granted = channel.permissions_for(await guild.fetch_member(client.user.id))
    roles.update(
        {
            f"discord-role:{role.id}": role.mentionable or granted.mention_everyone
            for role in guild.roles
        }
    )
    missing = [name.replace("_", " ").title() for name in PERMISSIONS if not getattr(granted, name)]
    return f"Give the bot {', '.join(missing)} in this channel." if missing else None
