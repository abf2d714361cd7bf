"""Sinks: pagers, Teams, e-mail and other services that only listen."""
