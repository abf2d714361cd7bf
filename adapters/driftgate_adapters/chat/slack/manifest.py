"""The app's manifest."""

import re
from typing import Any

from driftgate_core.errors import Code, Refusal

# Each scope, and what is lost without it. None where the bot can't work at all.
SCOPES = {
    "app_mentions:read": None,
    "channels:history": "a message may be sent twice after a timeout",
    "chat:write": None,
    "commands": None,
    "files:write": "long plans are cut short",
    "groups:history": "a message may be sent twice after a timeout",
    "usergroups:read": "roles given to user groups don't work",
    "users:read": None,
}


def manifest(url: str | None = None) -> dict[str, Any]:
    """Return the manifest: for HTTP if given the server's public URL, or else for Socket Mode."""
    if url and not re.fullmatch(r"https?://[^\s/]+\S*", url, re.I):
        raise Refusal(Code.USAGE, "--url takes a whole address, such as https://bot.example.com.")
    events = url and url.rstrip("/").removesuffix("/slack/events") + "/slack/events"
    request = {"request_url": events} if events else {}
    return {
        "display_information": {
            "name": "driftgate",
            "description": "Turns infrastructure drift into a reviewed, verified fix",
        },
        "features": {
            "app_home": {
                "home_tab_enabled": True,
                "messages_tab_enabled": True,
                "messages_tab_read_only_enabled": True,
            },
            "bot_user": {"display_name": "driftgate", "always_online": True},
            "slash_commands": [
                {
                    "command": "/driftgate",
                    "description": "Review and fix infrastructure drift",
                    "usage_hint": "status | pending | scan | approve 42 | help",
                    "should_escape": False,
                    **({"url": events} if events else {}),
                }
            ],
        },
        "oauth_config": {"scopes": {"bot": list(SCOPES)}},
        "settings": {
            "event_subscriptions": {"bot_events": ["app_home_opened", "app_mention"], **request},
            "interactivity": {"is_enabled": True, **request},
            "socket_mode_enabled": not events,
        },
    }
