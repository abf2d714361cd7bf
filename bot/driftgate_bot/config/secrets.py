"""What comes from the environment, `.env` or a secrets folder, in that order."""

import os
from pathlib import Path

from dotenv import dotenv_values
from pydantic import Field, SecretStr
from pydantic_settings import SettingsConfigDict

from driftgate_bot.config.platforms import PlatformSecrets

# Also takes the byte-order mark that some Windows editors write.
ENCODING = "utf-8-sig"


class Secrets(PlatformSecrets):
    # `.env` is shared with other programs, so a name that isn't ours is no mistake.
    model_config = SettingsConfigDict(
        extra="ignore", env_ignore_empty=True, env_file_encoding=ENCODING, str_strip_whitespace=True
    )

    driftgate_alerts_token: SecretStr | None = None
    driftgate_metrics_token: SecretStr | None = None
    driftgate_push_secret: SecretStr | None = None
    driftgate_digest_key: SecretStr | None = None
    driftgate_database: str | None = Field(None, repr=False)

    @property
    def values(self) -> tuple[str, ...]:
        return tuple(it.get_secret_value() for _, it in self if isinstance(it, SecretStr))


def read_variables(env_file: Path) -> dict[str, str]:
    from_file = dotenv_values(env_file, encoding=ENCODING)
    return {**{name: value for name, value in from_file.items() if value}, **os.environ}
