"""Something that is unwell, whether or not it matches its code."""

from dataclasses import dataclass

from driftgate_core.model.catalog import Order


@dataclass(frozen=True)
class Symptom:
    # The address of the thing itself.
    about: str
    # A few words, such as "crash loop".
    summary: str
    evidence: tuple[str, ...]
    offer: Order | None = None

    @property
    def address(self) -> str:
        """Not the thing's own, since it can have drift as well."""
        return f"{self.about} (health)"
