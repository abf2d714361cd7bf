"""Drift that another writer keeps putting back."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fight:
    address: str
    # The verified fixes that it came back after, oldest first.
    fixes: tuple[int, ...]
