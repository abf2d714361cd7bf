"""Alerts and checks: what the team's monitoring says, and what driftgate sees for itself."""
