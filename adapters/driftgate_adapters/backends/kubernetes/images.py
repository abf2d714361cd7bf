"""The parts of a container image's name."""

from typing import NamedTuple


class Image(NamedTuple):
    # With its registry, if it names one.
    repository: str
    tag: str
    digest: str

    @classmethod
    def of(cls, text: str) -> "Image":
        name, _, digest = text.partition("@")
        repository, colon, tag = name.rpartition(":")
        # A registry's port has a colon too.
        return cls(repository, tag, digest) if colon and "/" not in tag else cls(name, "", digest)
