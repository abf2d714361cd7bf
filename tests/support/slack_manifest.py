"""Slack's limits on the parts of an app manifest that driftgate uses, as a JSON schema."""


def table(*required, **keys):
    """An unknown key is refused, so a new one must be looked up and added here."""
    strict = {"type": "object", "additionalProperties": False}
    return {**strict, "required": list(required), "properties": keys}


def text(longest, **rules):
    return {"type": "string", "minLength": 1, "maxLength": longest, **rules}


def many(item, most, **rules):
    return {"type": "array", "items": item, "maxItems": most, **rules}


SWITCH = {"type": "boolean"}
URL = "^https?://"
SLASH_COMMAND = table(
    "command",
    "description",
    command=text(32, pattern="^/."),
    description=text(2000),
    usage_hint=text(1000),
    url=text(3000, pattern=URL),
    should_escape=SWITCH,
)
SCHEMA = table(
    "display_information",
    display_information=table("name", name=text(35), description=text(140)),
    features=table(
        app_home=table(
            home_tab_enabled=SWITCH,
            messages_tab_enabled=SWITCH,
            messages_tab_read_only_enabled=SWITCH,
        ),
        bot_user=table("display_name", display_name=text(80), always_online=SWITCH),
        slash_commands=many(SLASH_COMMAND, 50, minItems=1),
    ),
    oauth_config=table(scopes=table(bot=many(text(50), 255))),
    settings=table(
        event_subscriptions=table(
            bot_events=many(text(50), 100, uniqueItems=True), request_url=text(3500, pattern=URL)
        ),
        interactivity=table("is_enabled", is_enabled=SWITCH, request_url=text(3500, pattern=URL)),
        socket_mode_enabled=SWITCH,
    ),
)
