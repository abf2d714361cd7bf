"""Reads secrets from the environment, `.env` or a secrets folder, in that order."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dotenv.variables import parse_variables
from pydantic import Field, SecretStr
from pydantic_settings import SettingsConfigDict

from driftgate_adapters import env_file
from driftgate_bot.config.errors import ConfigError, config_refusal
from driftgate_bot.config.platforms import PlatformSecrets

log = logging.getLogger(__name__)
# Also takes the byte-order mark that some Windows editors write.
ENCODING = "utf-8-sig"


class Secrets(PlatformSecrets):
    model_config = SettingsConfigDict(env_ignore_empty=True, str_strip_whitespace=True)

    driftgate_alerts_token: SecretStr | None = None
    driftgate_events_token: SecretStr | None = None
    driftgate_metrics_token: SecretStr | None = None
    driftgate_push_secret: SecretStr | None = None
    driftgate_digest_key: SecretStr | None = None
    driftgate_database: str | None = Field(None, repr=False)

    @property
    def values(self) -> tuple[str, ...]:
        return tuple(value.get_secret_value() for _, value in self if isinstance(value, SecretStr))


def read_env_file(path: Path) -> dict[str, str]:
    """Read a `.env` file. `${NAME}` is expanded, except between single quotes."""
    found: dict[str, str] = {}
    text = path.read_text(encoding=ENCODING) if path.is_file() or path.is_fifo() else ""
    for entry in env_file.entries(text):
        if entry.error:
            log.warning(
                "line %s of %s isn't NAME=VALUE, and is left out", entry.original.line, path
            )
        elif entry.key and env_file.written_value(entry).startswith("'"):
            found[entry.key] = entry.value or ""
        elif entry.key:
            known = {**os.environ, **found}
            found[entry.key] = "".join(
                atom.resolve(known) for atom in parse_variables(entry.value or "")
            )
    return {name: value for name, value in found.items() if value}


def read_secrets(from_file: Mapping[str, str], folder: str | None) -> Secrets:
    """Build `Secrets`. Arguments would override the environment, so set variables aren't passed."""
    wanted = Secrets.model_fields.keys() - {
        name.lower() for name, value in os.environ.items() if value
    }
    given: dict[str, Any] = {name.lower(): value for name, value in from_file.items()}
    return Secrets(_secrets_dir=folder, **{name: given[name] for name in wanted & given.keys()})


def load_secrets(path: Path) -> tuple[Secrets, dict[str, str]]:
    """Return the secrets and every variable. The environment overrides the `.env` file, `path`."""
    try:
        from_file = read_env_file(path)
        variables = {**from_file, **os.environ}
        folder = variables.get("DRIFTGATE_SECRETS_DIR") or None
        if folder and not Path(folder).is_dir():
            raise ConfigError("DRIFTGATE_SECRETS_DIR", f"{folder} isn't a folder.")
        return read_secrets(from_file, folder), variables
    except UnicodeDecodeError:
        raise config_refusal(path, "it isn't UTF-8. Save it again with that encoding.") from None
    except OSError as error:
        raise config_refusal(Path(error.filename), f"it can't be read: {error.strerror}.") from None
