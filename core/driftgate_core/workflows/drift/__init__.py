"""Scanning targets, and proposing a fix or a patch for their drift."""
