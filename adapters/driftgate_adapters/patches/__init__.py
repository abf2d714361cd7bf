"""Patches to a target's code: making them, testing them on a copy, and delivering them."""
