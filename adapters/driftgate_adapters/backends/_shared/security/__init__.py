"""Detecting the drift that weakens security."""
