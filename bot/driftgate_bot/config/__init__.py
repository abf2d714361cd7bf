"""driftgate.toml, the environment and the secrets."""
