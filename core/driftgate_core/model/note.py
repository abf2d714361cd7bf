"""What a person has written on a proposal or a finding, for whoever looks next."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Note:
    by: str
    at: datetime
    text: str
