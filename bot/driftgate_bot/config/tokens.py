"""Checks that the tokens that are set match the configured channels."""

from collections.abc import Iterator

from driftgate_adapters.checkup import Check, Verdict
from driftgate_bot.config.load import Config
from driftgate_bot.config.platforms import PLATFORMS

# A server can start without a platform's token, and that platform's messages wait for it.
MISSING = "tokens"
HALF_SET = "Slack tokens"


def token_problems(config: Config) -> Iterator[Check]:
    secrets = config.secrets
    if not secrets.slack_bot_token:
        if secrets.slack_app_token or secrets.slack_signing_secret:
            yield Check(HALF_SET, Verdict.FAILED, "Slack is half set up. Set SLACK_BOT_TOKEN too.")
    elif not secrets.slack_app_token and not (secrets.slack_signing_secret and config.file.http):
        yield Check(
            HALF_SET,
            Verdict.FAILED,
            "driftgate can't receive Slack's clicks. Set SLACK_APP_TOKEN for Socket Mode, "
            "or SLACK_SIGNING_SECRET and an [http] table for HTTP.",
        )
    for variable in ("DRIFTGATE_ALERTS_TOKEN", "DRIFTGATE_EVENTS_TOKEN"):
        if getattr(secrets, variable.lower()) and not config.file.http:
            detail = f"{variable} is set, but nothing listens. Add an [http] table."
            yield Check(MISSING, Verdict.FAILED, detail)
    routed = any(target.alerts for target in config.estate.targets.values())
    if routed and not (secrets.driftgate_alerts_token or config.file.alerts.poll):
        detail = "No alert can arrive. Set DRIFTGATE_ALERTS_TOKEN, or add [alerts.poll.NAME]."
        yield Check(MISSING, Verdict.WARNING, detail)
    for name, platform in PLATFORMS.items():
        if (channels := config.estate.channels(name)) and not platform.token(secrets):
            detail = (
                f"Messages for {', '.join(channels)} will wait until {platform.variable} is set."
            )
            yield Check(MISSING, Verdict.FAILED, detail)
