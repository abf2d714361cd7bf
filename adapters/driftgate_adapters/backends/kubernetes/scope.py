"""The namespaces that a target's actions may reach."""

from collections.abc import Sequence
from dataclasses import dataclass

from driftgate_core.errors import Code, Refusal
from driftgate_core.text import some


@dataclass(frozen=True)
class Scope:
    # "*" stands for all of them.
    names: tuple[str, ...]

    @classmethod
    def of(cls, own: str, others: Sequence[str]) -> "Scope":
        return cls(tuple(dict.fromkeys([own, *others])))

    def __contains__(self, namespace: str) -> bool:
        return "*" in self.names or namespace in self.names

    def chosen(self, asked: str | None = None) -> list[str]:
        """Return the namespaces to list in. An empty name means all of them."""
        if asked is None:
            return [""] if "*" in self.names else list(self.names)
        if asked not in self:
            raise Refusal(
                Code.FORBIDDEN,
                f"This target's actions reach only {self.describe()}. To reach {asked}, "
                "add it to the target's namespaces.",
                field="namespace",
            )
        return [asked]

    def describe(self, asked: str | None = None) -> str:
        return asked or ("any namespace" if "*" in self.names else some(self.names))
