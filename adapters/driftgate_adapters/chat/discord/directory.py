"""Identifies Discord accounts. "Our" servers are those that have a configured channel."""

import logging
from collections.abc import Collection

import discord

from driftgate_adapters.chat.discord.api import Api
from driftgate_core.errors import ChatUnavailable, MessageRejected
from driftgate_core.model.actor import Actor
from driftgate_core.model.estate import Estate

log = logging.getLogger(__name__)
_LOOKUP_SECONDS = 10


def actor_of(user: discord.User | discord.Member, members: Collection[discord.Member]) -> Actor:
    """Build the actor. `members` has the account's membership in each of our servers."""
    full = [each for each in members if not each.flags.guest and not each.pending]
    roles = frozenset(f"discord-role:{role.id}" for each in full for role in each.roles)
    return Actor(f"discord:{user.id}", roles, outsider=user.bot or not full)


class Directory:
    def __init__(self, api: Api, estate: Estate) -> None:
        self._api, self.estate = api, estate

    @property
    def _channels(self) -> list[int]:
        return [int(name.partition(":")[2]) for name in self.estate.channels("discord")]

    def is_ours(self, guild: discord.Guild) -> bool:
        return any(guild.get_channel(channel) for channel in self._channels)

    async def actor(self, user: discord.User | discord.Member) -> Actor:
        """Identify a user. An event from one of our servers already has the member's roles."""
        if isinstance(user, discord.Member) and self.is_ours(user.guild):
            return actor_of(user, [user])
        return await self.identify(f"discord:{user.id}")

    async def identify(self, account: str) -> Actor:
        user, members = int(account.partition(":")[2]), []
        try:
            async with self._api.calling(_LOOKUP_SECONDS) as client:
                guilds, complete = await self._guilds(client)
                for guild in guilds:
                    try:
                        members.append(await guild.fetch_member(user))
                    except discord.NotFound:
                        continue
        except (ChatUnavailable, MessageRejected) as error:
            log.warning("can't look up %s: %s", account, error)
            return Actor(account, outsider=True, unconfirmed=True)
        if not members:
            return Actor(account, outsider=True, unconfirmed=not complete)
        return actor_of(members[0], members)

    async def _guilds(self, client: discord.Client) -> tuple[list[discord.Guild], bool]:
        """Return our servers, and whether the server of every channel was found."""
        guilds, complete = {}, True
        for number in self._channels:
            try:
                channel = client.get_channel(number) or await client.fetch_channel(number)
            except (discord.NotFound, discord.Forbidden):
                complete = False
                continue
            if isinstance(channel, discord.abc.GuildChannel) and channel.guild.id not in guilds:
                key = channel.guild.id
                # With no gateway, as in the CLI, nothing is cached.
                guilds[key] = client.get_guild(key) or await client.fetch_guild(key)
        return list(guilds.values()), complete
