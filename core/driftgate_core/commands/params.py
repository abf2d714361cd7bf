"""What a verb can take, and the parameters that several verbs share."""

from dataclasses import dataclass
from enum import Enum, auto


class Shape(Enum):
    WORD = auto()
    WORDS = auto()
    # One word, or several if each is a number such as 41, #41 or F4. See `several`.
    IDS = auto()
    # Everything up to the next option.
    TEXT = auto()
    FLAG = auto()


class Subject(Enum):
    """What a parameter names, for completion."""

    PENDING = auto()
    ACTIVE = auto()
    TARGET = auto()
    FINDING = auto()
    VERB = auto()
    ACTION = auto()
    ENVIRONMENT = auto()
    REVERTIBLE = auto()


@dataclass(frozen=True)
class Param:
    name: str
    help: str
    shape: Shape = Shape.WORD
    option: bool = False
    required: bool = False
    placeholder: str = ""
    subject: Subject | None = None

    @property
    def is_list(self) -> bool:
        return self.shape in (Shape.WORDS, Shape.IDS)

    @property
    def usage(self) -> str:
        value = (self.placeholder or self.name.upper()) + ("…" if self.is_list else "")
        if not self.option:
            return value
        return f"--{self.name}" + ("" if self.shape is Shape.FLAG else f" {value}")


@dataclass(frozen=True)
class Signature:
    """All that a chat platform or an agent needs to know to offer a verb."""

    params: tuple[Param, ...]
    # Its button opens a form.
    asks: bool
    # It ends in a proposal, whose plan an agent must first confirm.
    proposes: bool
    # Agents may only look, scan and propose.
    scans: bool


ID_HELP = "The proposal's number. In its thread it can be left out."
PENDING_ID = Param("id", ID_HELP, subject=Subject.PENDING)
PENDING_IDS = Param(
    "id",
    "One proposal's number, or several. In its thread it can be left out.",
    Shape.IDS,
    subject=Subject.PENDING,
)
ENVIRONMENT = Param(
    "environment", "Which one.", required=True, placeholder="ENV", subject=Subject.ENVIRONMENT
)
FINDING = Param(
    "finding",
    "A finding as F4, a card as #4, an address or a target.",
    required=True,
    subject=Subject.FINDING,
)
FINDINGS = Param(
    "finding",
    "Findings as F4 F5, cards as #4 #5, or one address or target.",
    Shape.IDS,
    required=True,
    subject=Subject.FINDING,
)
TARGET = Param("target", "Which target.", required=True, subject=Subject.TARGET)
REASON = Param("reason", "Why, for the record.", Shape.TEXT)
PAGE = Param("page", "Which page of a long list.", option=True, placeholder="N")
PLAN = Param(
    "plan", "Refuse unless the plan's digest starts like this.", option=True, placeholder="DIGEST"
)
