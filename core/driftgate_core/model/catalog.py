"""The vetted actions that a target offers, and a request for one."""

from dataclasses import dataclass, field

from driftgate_core.model.envelope import Envelope

Labels = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Parameter:
    name: str
    # Ends the sentence "It should be …".
    form: str
    example: str
    # A pattern, the whole numbers that it may be, or its choices.
    allowed: str | range | tuple[str, ...]
    required: bool = True
    # A name in a cluster is put in lower case before it is matched.
    any_case: bool = True
    default: str | None = None
    from_label: str = ""


@dataclass(frozen=True)
class CatalogAction:
    name: str
    summary: str
    envelope: Envelope
    parameters: tuple[Parameter, ...] = ()
    is_runbook: bool = False
    # It is offered for whatever has all the labels of one of these.
    on: tuple[Labels, ...] = ()
    # What it does shows only in its own preview, so it can't be a step of a runbook.
    stands_alone: bool = False
    # A runbook may have its name, and then takes its place.
    replaceable: bool = False


@dataclass(frozen=True)
class Order:
    """A request for a backend to do something other than fix drift. Its values are validated."""

    action: str
    args: dict[str, str] = field(default_factory=dict)
    # What the backend kept so that it could undo or resume a run. It holds no secret.
    saved: str = ""
    # It is for a runbook's undo steps.
    undoes: bool = False

    @property
    def pairs(self) -> list[str]:
        return [
            f'{name}="{value}"' if " " in value else f"{name}={value}"
            for name, value in self.args.items()
        ]

    def for_digest(self) -> object:
        return self.action, self.args, self.saved, self.undoes

    @property
    def as_step(self) -> str:
        """The order as a runbook shows it among its steps."""
        return " ".join(["action", self.action, *self.pairs])

    def command(self, target: str) -> str:
        return " ".join(["run", self.action, target, *self.pairs])
