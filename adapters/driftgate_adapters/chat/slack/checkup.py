"""Checks the Slack app's setup. Nothing is posted."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from typing import Any

from slack_sdk.web.async_client import AsyncWebClient

from driftgate_adapters.chat.slack.api import SlackRefused, about_app_token, translate_errors
from driftgate_adapters.chat.slack.groups import is_disabled, list_groups, members_by_group
from driftgate_adapters.chat.slack.manifest import SCOPES
from driftgate_adapters.checkup import Check, Verdict
from driftgate_core.errors import ChatUnavailable, MessageRejected
from driftgate_core.model.estate import Estate

_REINSTALL = "Add it under OAuth & Permissions, and install the app again."
_BOT_TOKEN = "SLACK_BOT_TOKEN must be the xoxb- token under OAuth & Permissions."
_NETWORK = "Check the network, and api_url under [slack]. Then try again."


def _explain(error: Exception, advice: str) -> str:
    """Describe the failure, adding `advice` if it has none of its own."""
    if not isinstance(error, SlackRefused) or error.maybe_sent:
        return f"{error} {_NETWORK}"
    return f"{error} {advice}" if str(error).endswith(f"{error.code}.") else str(error)


async def _check_access(name: str, call: Awaitable[Any], ok_detail: str) -> Check:
    try:
        with translate_errors():
            await call
    except (ChatUnavailable, MessageRejected) as error:
        if isinstance(error, SlackRefused) and error.code == "missing_scope":
            return Check(name, Verdict.WARNING, "To check this, add the scope that is missing.")
        return Check(name, Verdict.FAILED, _explain(error, "Check the ID, and the app's access."))
    return Check(name, Verdict.OK, ok_detail)


async def _socket(client: AsyncWebClient, app_token: str) -> Check:
    try:
        with translate_errors():
            await client.apps_connections_open(app_token=app_token)
    except (ChatUnavailable, MessageRejected) as error:
        refused = isinstance(error, SlackRefused) and not error.maybe_sent
        detail = about_app_token(error) if refused else f"{error} {_NETWORK}"
        return Check("Slack socket", Verdict.FAILED, detail)
    return Check("Slack socket", Verdict.OK, "the app token works")


async def _groups(client: AsyncWebClient, groups: list[str]) -> AsyncIterator[Check]:
    call = asyncio.ensure_future(list_groups(client))
    check = await _check_access("Slack groups", call, "")
    if check.result is not Verdict.OK:
        yield check
        return
    listing, readable = call.result().data, "its members can be read"
    listed = members_by_group(listing)
    disabled = {each["id"] for each in listing.get("usergroups", ()) if is_disabled(each)}
    for group in groups:
        key = group.partition(":")[2]
        if key in disabled:
            yield Check(group, Verdict.FAILED, "It is disabled, so it grants nothing. Enable it.")
        elif key in listed:
            yield Check(group, Verdict.OK, readable)
        else:
            yield await _check_access(group, client.usergroups_users_list(usergroup=key), readable)


async def checkup(
    client: AsyncWebClient, app_token: str | None, estate: Estate
) -> AsyncIterator[Check]:
    for name, token in {"SLACK_BOT_TOKEN": client.token, "SLACK_APP_TOKEN": app_token}.items():
        if token and not token.isprintable():
            detail = f"{name} has a line break or a hidden character in it. Copy it again."
            yield Check("Slack token", Verdict.FAILED, detail)
            return
    try:
        with translate_errors():
            answer = await client.auth_test()
    except (ChatUnavailable, MessageRejected) as error:
        yield Check("Slack token", Verdict.FAILED, _explain(error, _BOT_TOKEN))
        return
    if not answer.get("bot_id"):
        yield Check("Slack token", Verdict.FAILED, f"This token isn't a bot's. {_BOT_TOKEN}")
        return
    yield Check("Slack token", Verdict.OK, f"installed in {answer.get('team')}")
    headers = {name.lower(): value for name, value in answer.headers.items()}
    granted = {scope.strip() for scope in headers.get("x-oauth-scopes", "").split(",")}
    groups = sorted(estate.grants("slack-group"))
    missing = [scope for scope in SCOPES if scope not in granted]
    for scope in missing:
        loss = SCOPES[scope]
        required = loss is None or (scope == "usergroups:read" and groups)
        detail = f"{scope} is missing{f', so {loss}' if loss else ''}. {_REINSTALL}"
        yield Check("Slack scopes", Verdict.FAILED if required else Verdict.WARNING, detail)
    if not missing:
        yield Check("Slack scopes", Verdict.OK, "all granted")
    if app_token:
        yield await _socket(client, app_token)
    for channel in estate.channels("slack"):
        reading = client.conversations_history(channel=channel.partition(":")[2], limit=1)
        yield await _check_access(channel, reading, "the bot is a member")
    if groups:
        async for check in _groups(client, groups):
            yield check
