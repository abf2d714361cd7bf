"""Reads the members of every user group from one call, as Slack allows only 20 a minute."""

from collections.abc import Mapping
from typing import Any

from slack_sdk.web.async_client import AsyncWebClient


async def list_groups(client: AsyncWebClient) -> Any:
    return await client.usergroups_list(
        include_users=True, include_count=True, include_disabled=True
    )


def members_by_group(listing: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return the members by group ID. A group that is left out must be asked for by itself."""
    members: dict[str, list[str]] = {}
    for group in listing.get("usergroups", ()):
        if is_disabled(group) or group.get("user_count") in (0, "0"):
            members[group["id"]] = []
        elif "users" in group:
            members[group["id"]] = group["users"]
    return members


def is_disabled(group: Mapping[str, Any]) -> bool:
    return bool(group.get("date_delete"))
