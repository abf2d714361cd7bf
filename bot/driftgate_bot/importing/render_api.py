"""Reads from Render's REST API, page by page and within its rate limit."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import yarl

from driftgate_adapters.nesting import load_json
from driftgate_adapters.web.client import read_body
from driftgate_core.errors import BackendError, Code, Refusal

KEY_VARIABLE, URL_VARIABLE = "RENDER_API_KEY", "RENDER_API_URL"
_DEFAULT_URL = "https://api.render.com/v1"
_PAGE_SIZE = 100
_MOST_PAGES = 100
_LARGEST_ANSWER = 16 * 2**20
_ATTEMPTS = 6
_LONGEST_WAIT = 90
_RETRIED = (429, 500, 502, 503, 504)


def seconds_to_wait(headers: Mapping[str, str], attempt: int, now: float) -> float:
    """Render's docs give Ratelimit-Reset both as seconds to wait and as a Unix time."""
    told = headers.get("Retry-After") or headers.get("Ratelimit-Reset") or ""
    if not told.isdecimal():
        return float(2**attempt)
    seconds = int(told) - now if int(told) > 10**9 else int(told)
    return min(max(seconds, 0), _LONGEST_WAIT)


def _failure(status: int, path: str) -> BackendError:
    # The body isn't quoted: it could repeat the key or a value.
    if status == 401:
        return BackendError(f"Render refused the key. Check {KEY_VARIABLE}.")
    if status == 403:
        return BackendError(f"The key may not read {path}. Use the key of a workspace admin.")
    advice = "Try again later." if status in _RETRIED else f"Check {URL_VARIABLE}, or try again."
    return BackendError(f"Render answered {status} for {path}. {advice}")


class RenderApi:
    def __init__(self, http: aiohttp.ClientSession, base: yarl.URL) -> None:
        self._http, self._base = http, base

    async def get(self, path: str, **query: str) -> Any:
        url = (self._base / path).with_query(query)
        for attempt in range(_ATTEMPTS):
            try:
                async with self._http.get(url, allow_redirects=False) as response:
                    if response.status == 200:
                        body = await read_body(response, "Render", _LARGEST_ANSWER)
                        return load_json(body, "Render's answer")
            except (aiohttp.ClientError, TimeoutError) as error:
                problem = f"{url.host} didn't answer ({type(error).__name__})."
                raise BackendError(f"{problem} Check the network, and try again.") from None
            except ValueError:
                raise BackendError(f"The answer for {path} isn't JSON.") from None
            if response.status not in _RETRIED or attempt == _ATTEMPTS - 1:
                break
            # Every answer has the rate limit's headers, but only a 429 is caused by it.
            is_told = response.status == 429 or "Retry-After" in response.headers
            headers = response.headers if is_told else {}
            await asyncio.sleep(seconds_to_wait(headers, attempt, time.time()))
        raise _failure(response.status, path)

    async def every(self, path: str, wrapper: str, **query: str) -> list[dict[str, Any]]:
        """Return a whole list. Each entry has its item under `wrapper`, beside a cursor."""
        items: list[dict[str, Any]] = []
        for _ in range(_MOST_PAGES):
            page = await self.get(path, **query, limit=str(_PAGE_SIZE))
            if page is None or page == []:
                return items
            items += [entry.get(wrapper, entry) for entry in page]
            cursor = page[-1].get("cursor")
            # The API's schema has no cursors for environment groups.
            if not cursor and len(page) < _PAGE_SIZE:
                return items
            if not cursor or cursor == query.get("cursor"):
                raise BackendError(f"Render gave no way to the next page of {path}.")
            query["cursor"] = cursor
        raise BackendError(f"{path} has more than {_MOST_PAGES} pages, the most that is read.")


def _base(address: str) -> yarl.URL:
    try:
        url = yarl.URL(address)
    except ValueError:
        url = yarl.URL()
    is_local = url.scheme == "http" and url.host in ("localhost", "127.0.0.1", "::1")
    if not url.host or url.user or not (url.scheme == "https" or is_local):
        raise Refusal(Code.USAGE, f"{URL_VARIABLE} must be an https address like {_DEFAULT_URL}.")
    return url


@asynccontextmanager
async def open_api(variables: Mapping[str, str]) -> AsyncIterator[RenderApi]:
    key = variables.get(KEY_VARIABLE, "").strip()
    if not key:
        raise Refusal(
            Code.USAGE,
            f"Name a blueprint, such as render.yaml, or set {KEY_VARIABLE} to read a workspace.",
        )
    if not (key.isascii() and key.isprintable()):
        raise Refusal(Code.USAGE, f"{KEY_VARIABLE} has characters that no key has. Copy it again.")
    base = _base(variables.get(URL_VARIABLE, "").strip() or _DEFAULT_URL)
    async with aiohttp.ClientSession(
        headers={"Authorization": f"Bearer {key}", "Accept": "application/json"},
        timeout=aiohttp.ClientTimeout(total=60),
        # A proxy must not see the key in plain HTTP.
        trust_env=base.scheme == "https",
    ) as http:
        yield RenderApi(http, base)
