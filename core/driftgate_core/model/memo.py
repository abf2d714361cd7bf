"""What a backend remembers from one scan to the next."""

from dataclasses import dataclass
from typing import Any

# A key of a memo's data. Its value describes something that a run has begun and has to finish.
# If the run ends first, even by the death of its worker, the memo's address gets a finding.
UNFINISHED = "unfinished"
# The note on such a finding, when no more is known.
LEFT_UNDONE = "an earlier run left it undone"


@dataclass(frozen=True)
class Memo:
    """One address's entry in a backend's memory."""

    # JSON of the backend's own design. It is stored, so it holds no secret.
    data: dict[str, Any]
    # A person has dismissed the finding at this address since the entry was written.
    dismissed: bool = False
