"""Policies: the commands that the configuration runs on every plan."""
