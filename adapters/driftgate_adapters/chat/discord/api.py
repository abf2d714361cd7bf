"""Calls Discord, and translates its failures into the core's errors."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import aiohttp
import discord

from driftgate_adapters.chat.discord.errors import BAD_TOKEN, NoAccess, translate
from driftgate_core.errors import ChatUnavailable

_CALL_SECONDS = 20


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
            raise NoAccess(BAD_TOKEN) from None
        except discord.RateLimited as limit:
            text = "Discord is limiting the rate."
            raise ChatUnavailable(text, retry_after=limit.retry_after) from None
        except discord.HTTPException as error:
            raise translate(error) from None
        except aiohttp.ClientHttpProxyError as error:
            text = f"The proxy answered HTTP {error.status} for Discord. Check HTTPS_PROXY."
            raise ChatUnavailable(text) from None
        except aiohttp.ClientProxyConnectionError:
            raise ChatUnavailable("The proxy can't be reached. Check HTTPS_PROXY.") from None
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
