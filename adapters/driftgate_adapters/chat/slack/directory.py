"""Identifies Slack accounts by asking Slack. What an account says of itself isn't trusted."""

import asyncio
from collections.abc import Iterable
from typing import Any

from slack_sdk.web.async_client import AsyncWebClient

from driftgate_adapters.chat.slack.groups import list_groups, members_by_group
from driftgate_adapters.chat.slack.lookup import Lookup
from driftgate_core.model.actor import Actor
from driftgate_core.model.estate import Estate
from driftgate_core.text import one_line

Json = dict[str, Any]
_RIGHTS_SECONDS = 15
_NAME_SECONDS = 3600
# Slack counts calls by the minute, so a rate limit ends within this time.
_RATE_LIMIT_SECONDS = 60
# A run waits this long for a rate limit. After that its approvers count as unconfirmed.
_FRESH_WAIT_SECONDS = 5


async def _rights(lookup: Lookup, key: str = "", *, fresh: bool) -> Json | None:
    """Look up something that grants rights. A run's start is `fresh`, and never uses the cache."""
    if fresh:
        return await lookup.get(key, age=0, wait=_FRESH_WAIT_SECONDS)
    answer = await lookup.get(key, age=_RIGHTS_SECONDS)
    if answer is None and lookup.rate_limited:
        age = _RIGHTS_SECONDS + _RATE_LIMIT_SECONDS
        return await lookup.get(key, age=age, wait=_RATE_LIMIT_SECONDS)
    return answer


class Directory:
    def __init__(self, client: AsyncWebClient, estate: Estate) -> None:
        self.estate = estate
        self._home = Lookup("the workspace", lambda _: client.auth_test())
        self._token = Lookup("the token", lambda _: client.auth_test())
        self._user = Lookup("the user", lambda user: client.users_info(user=user))
        self._groups = Lookup("the groups", lambda _: list_groups(client))
        self._group = Lookup("the group", lambda key: client.usergroups_users_list(usergroup=key))

    async def home(self) -> Json | None:
        """Return the IDs of the workspace and the bot."""
        return await self._home.get(age=float("inf"))

    async def token_works(self) -> bool:
        return await self._token.get(age=_RIGHTS_SECONDS) is not None

    async def _members(self, *, fresh: bool) -> dict[str, list[str] | None]:
        """Return the members of each group that has a role, or None where Slack didn't say."""
        groups = sorted(self.estate.grants("slack-group"))
        listing = await _rights(self._groups, fresh=fresh) if groups else None
        if listing is None:
            return dict.fromkeys(groups)
        listed = members_by_group(listing)

        async def members(key: str) -> list[str] | None:
            if key in listed:
                return listed[key]
            answer = await _rights(self._group, key, fresh=fresh)
            return None if answer is None else answer.get("users", [])

        lists = await asyncio.gather(*(members(group.partition(":")[2]) for group in groups))
        return dict(zip(groups, lists, strict=True))

    async def actor(self, account: str, *, fresh: bool = False) -> Actor:
        user = account.partition(":")[2]
        home, answer, members = await asyncio.gather(
            self.home(), _rights(self._user, user, fresh=fresh), self._members(fresh=fresh)
        )
        info = (answer or {}).get("user")
        if home is None or info is None:
            return Actor(account, outsider=True, unconfirmed=True)
        organisation = (info.get("enterprise_user") or {}).get("enterprise_id")
        ours = info.get("team_id") == home.get("team_id") or (
            organisation is not None and organisation == home.get("enterprise_id")
        )
        marks = ("is_restricted", "is_ultra_restricted", "is_stranger", "is_bot", "is_app_user")
        return Actor(
            account,
            groups=frozenset(group for group, users in members.items() if user in (users or ())),
            outsider=not ours or any(info.get(mark) for mark in marks),
            deactivated=bool(info.get("deleted")),
            unconfirmed=None in members.values(),
            timezone=info.get("tz") or "",
        )

    async def names(self, accounts: Iterable[str]) -> dict[str, str]:
        """Return display names. An account that can't be looked up is shown by its ID."""
        names = {}
        for account in accounts:
            kind, _, key = account.partition(":")
            if kind == "slack" and (answer := await self._user.get(key, age=_NAME_SECONDS)):
                info = answer.get("user") or {}
                names[account] = info.get("real_name") or info.get("name")
            elif kind == "slack-group":
                listed = await self._groups.get(age=_NAME_SECONDS)
                for group in (listed or {}).get("usergroups", ()):
                    if group["id"] == key:
                        names[account] = f"the {group.get('handle') or group.get('name')} group"
        return {account: one_line(name) for account, name in names.items() if name}
