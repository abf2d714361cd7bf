"""Calls Discord, and translates its failures into the core's errors."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from enum import IntEnum

import aiohttp
import discord

from driftgate_core.errors import ChatUnavailable, MessageGone, MessageRejected

_CALL_SECONDS = 20
_BAD_TOKEN = "Discord refused the token. Check DISCORD_TOKEN."


class Error(IntEnum):
    UNKNOWN_CHANNEL = 10003
    UNKNOWN_MESSAGE = 10008
    THREAD_ARCHIVED = 50083
    THREAD_EXISTS = 160004


class Api:
    def __init__(self, new_client: Callable[[], discord.Client], token: str) -> None:
        self._new_client, self._token = new_client, token
        self.client = new_client()
        self._logging_in = asyncio.Lock()

    @asynccontextmanager
    async def calling(self, seconds: float = _CALL_SECONDS) -> AsyncIterator[discord.Client]:
        try:
            async with asyncio.timeout(seconds):
                async with self._logging_in:
                    if self.client.application is None:
                        await self._log_in()
                yield self.client
        except discord.LoginFailure:
            raise ChatUnavailable(_BAD_TOKEN) from None
        except discord.RateLimited as limit:
            text = "Discord is limiting the rate."
            raise ChatUnavailable(text, retry_after=limit.retry_after) from None
        except discord.HTTPException as error:
            raise _translate(error) from None
        except aiohttp.ClientConnectorError:
            raise ChatUnavailable("Discord can't be reached.") from None
        except (aiohttp.ClientError, OSError) as error:
            text = f"Discord didn't answer ({type(error).__name__})."
            raise ChatUnavailable(text, maybe_sent=True) from None

    async def replace_client(self) -> None:
        """Replace the client. discord.py can't reuse one that has closed or failed to log in."""
        old, self.client = self.client, self._new_client()
        await old.close()

    async def _log_in(self) -> None:
        try:
            await self.client.login(self._token)
        except BaseException:
            await self.replace_client()
            raise


def _translate(error: discord.HTTPException) -> Exception:
    if error.code == Error.UNKNOWN_MESSAGE:
        return MessageGone()
    if error.status == 401:
        return ChatUnavailable(_BAD_TOKEN)
    if error.status in (403, 404):
        return ChatUnavailable(
            f"Discord answered “{error.text}”. Check the channel's ID and the bot's permissions "
            "there, as “driftgate doctor” does."
        )
    if error.status == 429:
        wait = (
            error.response.headers.get("Retry-After")
            if hasattr(error.response, "headers")
            else None
        )
        return ChatUnavailable(
            "Discord is limiting the rate.", retry_after=float(wait or 0) or None
        )
    if error.status >= 500:
        return ChatUnavailable(f"Discord answered HTTP {error.status}.", maybe_sent=True)
    return MessageRejected(f"{error.code} {error.text}")
