"""Who changed something, when and how, as a cloud, a cluster, git or a host reports it."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class Via(StrEnum):
    """The way in."""

    CONSOLE = "console"
    # The platform's own command line, such as `aws` or `kubectl`.
    CLI = "cli"
    # Any other program: an SDK, another Terraform, a controller, a cloud service.
    TOOL = "tool"
    GIT = "git"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Edit:
    """One recorded write. It may explain a finding, and never makes or closes one."""

    # As the source identifies the writer: an ARN, a field manager, a commit's author.
    # Empty where the source gives only a time.
    actor: str
    at: datetime | None
    # An API call, a Kubernetes operation, or a commit.
    action: str = ""
    via: Via = Via.UNKNOWN
    # The source's own ID, by which a repeat is known.
    id: str = ""
    # The actor in short, for a card: "ana@example.com", "the root user", "kubectl-edit".
    name: str = ""
    # What it acted as, such as "SSO role Admin".
    role: str = ""
    # The program that made the write, such as "kubectl" or "Terraform".
    tool: str = ""
    # Set only where the source vouches for it. A name that the writer chose proves nothing.
    email: str = ""
    # The name under `[people]` that the e-mail address belongs to.
    person: str | None = None
    # `at` is the writer's last write to any part of the thing, so this write may be older.
    may_be_older: bool = False

    def as_json(self) -> dict[str, str | None]:
        """Return the public keys, which scripts and the audit log share."""
        return {
            "actor": self.actor,
            "person": self.person,
            "at": self.at.isoformat() if self.at else None,
            "action": self.action,
            "via": self.via.value,
        }


@dataclass(frozen=True)
class Attribution:
    """Addresses that the same writes could explain."""

    addresses: tuple[str, ...]
    # Newest first.
    edits: tuple[Edit, ...]


def fold_email(email: str) -> str:
    """Lower only ASCII letters, so that a look-alike such as the Kelvin sign never becomes "k"."""
    return "".join(char.lower() if char.isascii() else char for char in email.strip())
