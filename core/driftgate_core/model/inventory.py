"""Where a target runs. Everything here is already redacted."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Host:
    name: str
    address: str
    # The live release, and the commit that it was built from.
    release: str | None = None
    commit: str | None = None
    # The releases that can be rolled back to, newest first.
    retained: tuple[str, ...] = ()
    # Why it couldn't be looked at.
    error: str | None = None


@dataclass(frozen=True)
class Inventory:
    hosts: tuple[Host, ...] = ()
    # The systemd unit, where there is one.
    unit: str | None = None
    domains: tuple[str, ...] = ()
    # Its server and name, and never its credentials.
    database: str | None = None
    # Why the hosts couldn't be listed.
    error: str | None = None
