"""Catching up with time, with dead workers and with edits to the configuration."""
