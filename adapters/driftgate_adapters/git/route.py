"""How git reaches a server from inside a company's network."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Route:
    # Empty for a direct connection. It can have a password.
    proxy: str = field(repr=False)
    ca_file: Path | None
