"""Everything that the bot knows about each chat platform. A new one is added here."""

import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr, ValidationInfo
from pydantic_settings import BaseSettings

from driftgate_adapters.chat.platform import Platform
from driftgate_adapters.settings import Duration, Table, Url, Zone
from driftgate_core.model.edit import fold_email
from driftgate_core.model.estate import Estate

_SNOWFLAKE = r"\d{1,20}"
# For each prefix: the ID's pattern and its description. Names can change, so only IDs count.
ID_FORMS = {
    "slack": (r"[UWB][A-Z0-9]+", "a member ID such as U01ABC, from the profile's menu"),
    "slack-group": (r"S[A-Z0-9]+", "a user group's ID such as S01ABC"),
    "discord": (_SNOWFLAKE, "a user's numeric ID"),
    "discord-role": (_SNOWFLAKE, "a role's numeric ID"),
    "cli": (r"[^\s:]+", "the name of an account on this machine"),
}
GROUP_FORMS = {name: ID_FORMS[name] for name in ("slack-group", "discord-role")}
CHANNEL_FORMS = {
    "slack": (r"[CG][A-Z0-9]+", "a channel's ID such as C01ABC, from the bottom of its details"),
    "discord": (_SNOWFLAKE, "a channel's numeric ID"),
}


def qualified(text: str, forms: dict[str, tuple[str, str]]) -> str:
    prefix, _, key = (part.strip() for part in text.partition(":"))
    if prefix.lower() not in forms:
        starts = ", ".join(f"{each}:" for each in forms)
        raise ValueError(f"“{text}” should start with one of {starts}")
    pattern, description = forms[prefix.lower()]
    if not re.fullmatch(pattern, key):
        raise ValueError(f"“{key}” should be {description}")
    return f"{prefix.lower()}:{key}"


def _account(value: str, info: ValidationInfo) -> str:
    platform = info.field_name or ""
    return qualified(f"{platform}:{value.removeprefix(f'{platform}:')}", ID_FORMS)


Account = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_account)]


def _email(value: str) -> str:
    if not re.fullmatch(r"[^\s@<>,;:]+@[^\s@<>,;:]+", value.strip()):
        raise ValueError(f"“{value}” should be one e-mail address, such as ana@example.com")
    return fold_email(value)


class Person(Table):
    slack: Account | None = None
    discord: Account | None = None
    cli: Account | None = None
    timezone: Zone | None = None
    emails: tuple[Annotated[str, AfterValidator(_email)], ...] = ()

    @property
    def accounts(self) -> list[str]:
        return [account for account in (self.slack, self.discord, self.cli) if account]


class SlackTable(Table):
    api_url: Url = "https://slack.com/api/"
    ping: Duration = timedelta(seconds=5)


class DiscordTable(Table):
    api_url: Url = "https://discord.com/api/v10/"


class PlatformTables(Table):
    slack: SlackTable = SlackTable()
    discord: DiscordTable = DiscordTable()


class PlatformSecrets(BaseSettings):
    slack_bot_token: SecretStr | None = None
    slack_app_token: SecretStr | None = None
    slack_signing_secret: SecretStr | None = None
    discord_token: SecretStr | None = None


def reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


_Connecting = AbstractAsyncContextManager[Platform]


def _slack(
    token: str, file: PlatformTables, secrets: PlatformSecrets, estate: Estate
) -> _Connecting:
    from driftgate_adapters.chat.slack.connection import SlackAccess, open_slack

    access = SlackAccess(
        api_url=file.slack.api_url,
        bot_token=token,
        app_token=reveal(secrets.slack_app_token),
        signing_secret=reveal(secrets.slack_signing_secret),
        ping=file.slack.ping.total_seconds(),
    )
    return open_slack(access, estate)


def _discord(token: str, file: PlatformTables, _: PlatformSecrets, estate: Estate) -> _Connecting:
    from driftgate_adapters.chat.discord.connection import open_discord

    return open_discord(token, file.discord.api_url, estate)


@dataclass(frozen=True)
class Connector:
    # The secret that turns the platform on.
    variable: str
    # It imports the SDK, which is slow.
    connect: Callable[[str, PlatformTables, PlatformSecrets, Estate], _Connecting]

    def token(self, secrets: PlatformSecrets) -> str | None:
        return reveal(getattr(secrets, self.variable.lower()))


PLATFORMS = {
    "slack": Connector("SLACK_BOT_TOKEN", _slack),
    "discord": Connector("DISCORD_TOKEN", _discord),
}
