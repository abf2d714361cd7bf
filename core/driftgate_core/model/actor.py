"""Who is asking, and from where."""

from dataclasses import dataclass

SYSTEM = "driftgate"
AGENT = "agent"
# The platform in a sink's channel name, as in `sink:pager`.
SINK = "sink"


def platform_of(name: str) -> str:
    """Return the platform of an account or channel: `slack` for `slack:U01`."""
    return name.partition(":")[0]


def chat_platform_of(name: str) -> str:
    """Return the platform of an account or group: `slack` for `slack-group:S01` too."""
    return platform_of(name).partition("-")[0]


def is_sink(channel: str) -> bool:
    return platform_of(channel) == SINK


def is_group(name: str) -> bool:
    """Whether a name in a role's list is one such as `slack-group:S01` or `discord-role:12`."""
    return "-" in platform_of(name)


@dataclass(frozen=True)
class Actor:
    """An account as its platform describes it. No display name: anyone can take one."""

    account: str
    groups: frozenset[str] = frozenset()
    # A guest, a bot, or someone from another workspace.
    outsider: bool = False
    deactivated: bool = False
    # The platform couldn't be asked, so the account may have rights that don't show here.
    unconfirmed: bool = False
    # An IANA name, where the platform gives one.
    timezone: str = ""

    @property
    def is_agent(self) -> bool:
        return platform_of(self.account) == AGENT

    @property
    def is_person(self) -> bool:
        return self.account != SYSTEM and not self.is_agent


@dataclass(frozen=True)
class Origin:
    """Where a command was given. A terminal or a direct message has no channel."""

    channel: str | None = None
    thread: str | None = None
