"""Addresses that name a part of something else."""

# Addresses are stored, and covered by digests, so this can't change.
SEPARATOR = ": "


class Address(str):
    """The name of one thing on a target, which can be a part of another.

    "shop: deployment/web" is a part of the application "shop", and "web1: Restart" of a host.
    """

    @property
    def owner(self) -> str:
        """The address that this is a part of, or this address if it isn't a part."""
        return self.partition(SEPARATOR)[0]

    @property
    def part(self) -> str:
        """The name within the owner. It is empty if this address isn't a part."""
        return self.partition(SEPARATOR)[2]

    def includes(self, other: str) -> bool:
        """Whether the other address is this one, or a part of it."""
        return other == self or other.startswith(self + SEPARATOR)
