"""Locates the digest key for a configuration."""

from driftgate_adapters.store.digest_key import DigestKey
from driftgate_bot.config.load import Config
from driftgate_bot.config.platforms import reveal


def digest_key(config: Config) -> DigestKey:
    return DigestKey(config.database, config.state_dir, reveal(config.secrets.driftgate_digest_key))
