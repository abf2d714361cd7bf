"""What every workflow is given."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from driftgate_core.digest import Digester
from driftgate_core.model.actor import Actor
from driftgate_core.model.estate import Estate, Stamp
from driftgate_core.model.target import Target
from driftgate_core.policy.alert_succession import Subjects
from driftgate_core.ports.chat import Chat
from driftgate_core.ports.clock import Clock
from driftgate_core.ports.sink import Sink
from driftgate_core.ports.store import Store
from driftgate_core.ports.tools import Diagnoser, Probe, TargetTools
from driftgate_core.redaction import Redactor
from driftgate_core.workflows.runtime.renewals import Renewals
from driftgate_core.workflows.runtime.slots import Slots

COMMANDS_PER_MINUTE = 120


@dataclass(frozen=True)
class Context:
    estate: Estate
    store: Store
    clock: Clock
    # By target name.
    tools: Mapping[str, TargetTools]
    # By platform, for those this process has a token for.
    chats: Mapping[str, Chat] = field(default_factory=dict)
    # By channel, for those this process has the URL of.
    sinks: Mapping[str, Sink] = field(default_factory=dict)
    # Asks a server that has the token for an account's platform. None if there is no such server.
    identify_remotely: Callable[[str], Awaitable[Actor | None]] | None = None
    # Makes the tokens that agents confirm a plan with.
    sign: Digester = field(default_factory=lambda: Digester(secrets.token_bytes(32), "", ""))
    # Knows this process's own secrets.
    redactor: Redactor = field(default_factory=Redactor)
    lease: timedelta = timedelta(seconds=30)
    # Seconds to wait before each retry, when verification doesn't show the fix at first.
    verify_waits: tuple[float, ...] = (1, 3, 8)
    # Seconds that new findings wait for each other's previews. A slower one holds up only its own.
    preview_wait: float = 2
    commands_per_minute: int = COMMANDS_PER_MINUTE
    scan_slots: Slots = field(default_factory=lambda: Slots(4))
    renewals: Renewals = field(default_factory=Renewals)
    # The labels of recent alerts, kept so that each webhook needn't load all the others.
    alert_subjects: Subjects = field(default_factory=Subjects)
    # Set when the process is going down: every tool is interrupted.
    halt: asyncio.Event = field(default_factory=asyncio.Event)
    # Set when a reload has replaced it: work that hasn't begun must use the new context.
    outdated: asyncio.Event = field(default_factory=asyncio.Event)

    def stamp(self, target: Target | None = None) -> Stamp:
        """Return the stamp of one target's settings or, with no target, of all the settings."""
        settings = target.settings if target else self.estate.settings
        return Stamp(self.estate.version.saved_at, self.sign(settings)[:16])

    def diagnoser_of(self, target: str) -> Diagnoser | None:
        tools = self.tools.get(target)
        return tools.diagnoser if tools else None

    def probe_of(self, target: str) -> Probe | None:
        tools = self.tools.get(target)
        return tools.probe if tools else None
