"""Whether the Slack app is set up properly. Nothing is posted."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from slack_sdk.web.async_client import AsyncWebClient

from driftgate_adapters.chat.slack.api import SlackRefused, about_app_token, sorted_failures
from driftgate_adapters.chat.slack.manifest import SCOPES
from driftgate_adapters.checkup import Check, Verdict
from driftgate_core.errors import ChatUnavailable, MessageRejected
from driftgate_core.model.estate import Estate

_REINSTALL = "Add it under OAuth & Permissions, and install the app again."


async def _attempt(
    name: str, call: Awaitable[Any], fine: str, words: Callable[[Exception], str] = str
) -> Check:
    try:
        with sorted_failures():
            await call
    except (ChatUnavailable, MessageRejected) as error:
        if isinstance(error, SlackRefused) and error.code == "missing_scope" and words is str:
            return Check(name, Verdict.WARNING, "It can't be checked without its scope.")
        return Check(name, Verdict.FAILED, words(error))
    return Check(name, Verdict.OK, fine)


async def checkup(
    client: AsyncWebClient, app_token: str | None, estate: Estate
) -> AsyncIterator[Check]:
    try:
        with sorted_failures():
            answer = await client.auth_test()
    except (ChatUnavailable, MessageRejected) as error:
        yield Check("Slack token", Verdict.FAILED, str(error))
        return
    yield Check("Slack token", Verdict.OK, f"installed in {answer.get('team')}")
    headers = {name.lower(): value for name, value in answer.headers.items()}
    granted = {scope.strip() for scope in headers.get("x-oauth-scopes", "").split(",")}
    groups = sorted(estate.grants("slack-group"))
    missing = [scope for scope in SCOPES if scope not in granted]
    for scope in missing:
        loss = SCOPES[scope]
        vital = loss is None or (scope == "usergroups:read" and groups)
        detail = f"{scope} is missing{f', so {loss}' if loss else ''}. {_REINSTALL}"
        yield Check("Slack scopes", Verdict.FAILED if vital else Verdict.WARNING, detail)
    if not missing:
        yield Check("Slack scopes", Verdict.OK, "all granted")
    if app_token:
        opening = client.apps_connections_open(app_token=app_token)
        yield await _attempt("Slack socket", opening, "the app token works", about_app_token)
    for channel in estate.channels("slack"):
        reading = client.conversations_history(channel=channel.partition(":")[2], limit=1)
        yield await _attempt(channel, reading, "the bot is a member")
    for group in groups:
        listing = client.usergroups_users_list(usergroup=group.partition(":")[2])
        yield await _attempt(group, listing, "its members can be read")
