"""The vetted actions that a target offers, and a request for one."""

from dataclasses import dataclass, field

from driftgate_core.model.envelope import Envelope


@dataclass(frozen=True)
class Parameter:
    name: str
    # Ends the sentence "It should be …".
    form: str
    example: str
    # What the value must match once it is in lower case, or the whole numbers it may be.
    allowed: str | range
    required: bool = True


@dataclass(frozen=True)
class CatalogAction:
    name: str
    summary: str
    envelope: Envelope
    parameters: tuple[Parameter, ...] = ()


@dataclass(frozen=True)
class Order:
    """Something for a backend to do other than mend drift. Its values have been checked."""

    action: str
    args: dict[str, str] = field(default_factory=dict)
    # What the backend kept so that it could undo a run. It holds no secret.
    saved: str = ""

    @property
    def pairs(self) -> list[str]:
        return [f"{name}={value}" for name, value in self.args.items()]

    def command(self, target: str) -> str:
        return " ".join(["run", self.action, target, *self.pairs])
