"""The team's own procedures."""
