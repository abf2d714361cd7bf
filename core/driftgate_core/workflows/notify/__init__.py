"""Sending messages and reports to channels."""
