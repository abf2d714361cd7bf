"""The ports of the core, filled in with real tools and services."""
