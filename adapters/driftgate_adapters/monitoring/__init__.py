"""Alerts from the team's monitoring, and the health checks that driftgate runs itself."""
