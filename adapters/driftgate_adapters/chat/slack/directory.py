"""Identifies Slack accounts by asking Slack. What an account says of itself isn't trusted."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from slack_sdk.web.async_client import AsyncWebClient

from driftgate_adapters.chat.slack.api import translate_errors
from driftgate_core.errors import ChatUnavailable, MessageRejected
from driftgate_core.model.actor import Actor
from driftgate_core.model.estate import Estate
from driftgate_core.text import one_line

log = logging.getLogger(__name__)
Json = dict[str, Any]
# Group lookups allow 20 calls a minute. A run's start always asks afresh.
_RIGHTS_SECONDS = 15
_NAME_SECONDS = 3600
_CACHE_SIZE = 5000


class Directory:
    def __init__(self, client: AsyncWebClient, estate: Estate) -> None:
        self._client, self.estate = client, estate
        self._cache: dict[str, tuple[float, asyncio.Task[Json | None]]] = {}

    async def _ask(self, key: str, call: Callable[[], Awaitable[Any]], age: float) -> Json | None:
        """Return Slack's answer, at most `age` old, or None. Concurrent callers share a call."""

        async def fetch() -> Json | None:
            try:
                with translate_errors():
                    return dict((await call()).data)
            except (ChatUnavailable, MessageRejected) as error:
                log.warning("can't look up %s: %s", key, error)
                self._cache.pop(key, None)
                return None

        now, known = time.monotonic(), self._cache.get(key)
        if known is None or now - known[0] >= age:
            if len(self._cache) > _CACHE_SIZE:
                self._cache.clear()
            known = self._cache[key] = (now, asyncio.create_task(fetch()))
        return await asyncio.shield(known[1])

    async def home(self) -> Json | None:
        """Return the IDs of the workspace and the bot."""
        return await self._ask("the workspace", self._client.auth_test, float("inf"))

    async def token_works(self) -> bool:
        return await self._ask("the token", self._client.auth_test, _RIGHTS_SECONDS) is not None

    async def _user(self, user: str, age: float) -> Json | None:
        answer = await self._ask(user, lambda: self._client.users_info(user=user), age)
        return answer and answer.get("user")

    async def _members(self, group: str, age: float) -> Json | None:
        usergroup = group.partition(":")[2]
        return await self._ask(
            group, lambda: self._client.usergroups_users_list(usergroup=usergroup), age
        )

    async def actor(self, account: str, *, fresh: bool = False) -> Actor:
        user, age = account.partition(":")[2], 0 if fresh else _RIGHTS_SECONDS
        groups = sorted(self.estate.grants("slack-group"))
        home, info, *lists = await asyncio.gather(
            self.home(), self._user(user, age), *(self._members(group, age) for group in groups)
        )
        if home is None or info is None:
            return Actor(account, outsider=True, unconfirmed=True)
        organisation = (info.get("enterprise_user") or {}).get("enterprise_id")
        ours = info.get("team_id") == home.get("team_id") or (
            organisation is not None and organisation == home.get("enterprise_id")
        )
        marks = ("is_restricted", "is_ultra_restricted", "is_stranger", "is_bot", "is_app_user")
        return Actor(
            account,
            groups=frozenset(
                group
                for group, members in zip(groups, lists, strict=True)
                if members and user in members.get("users", ())
            ),
            outsider=not ours or any(info.get(mark) for mark in marks),
            deactivated=bool(info.get("deleted")),
            unconfirmed=None in lists,
            timezone=info.get("tz") or "",
        )

    async def names(self, accounts: Iterable[str]) -> dict[str, str]:
        """Return display names. An account that can't be looked up is shown by its ID."""
        names = {}
        for account in accounts:
            kind, _, key = account.partition(":")
            if kind == "slack" and (info := await self._user(key, _NAME_SECONDS)):
                names[account] = info.get("real_name") or info.get("name")
            elif kind == "slack-group":
                listed = await self._ask("the groups", self._client.usergroups_list, _NAME_SECONDS)
                for group in (listed or {}).get("usergroups", ()):
                    if group["id"] == key:
                        names[account] = f"the {group.get('handle') or group.get('name')} group"
        return {account: one_line(name) for account, name in names.items() if name}
