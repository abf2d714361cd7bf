"""The tables and keys of driftgate.toml."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt, ValidationInfo

from driftgate_adapters.backends._shared.security.rules import RuleSettings
from driftgate_adapters.backends._shared.settings import TargetSettings
from driftgate_adapters.backends.plugin_guard import BrokenPluginTarget
from driftgate_adapters.backends.registry import ACTIONS, KINDS
from driftgate_adapters.backends.runbooks.settings import RunbookSettings
from driftgate_adapters.events.settings import QueueSettings
from driftgate_adapters.monitoring.settings import AlertsSettings
from driftgate_adapters.patches.registry import DELIVERIES
from driftgate_adapters.policies.settings import PolicySettings
from driftgate_adapters.registry import Broken
from driftgate_adapters.settings import (
    AnyCase,
    Connection,
    Duration,
    FilePath,
    Name,
    OneOrMore,
    Table,
    Text,
    VariableName,
    Wait,
)
from driftgate_adapters.sinks.settings import SinkSettings
from driftgate_bot.config.on_call import EscalationTable, Pinged, in_order
from driftgate_bot.config.platforms import (
    CHANNEL_FORMS,
    ID_FORMS,
    Person,
    PlatformTables,
    qualified,
)
from driftgate_bot.config.policy import AgentTable, AutonomyTable, ReportScheduleTable, WindowTable
from driftgate_bot.config.sinks import SINK_FORMS
from driftgate_bot.config.windows import WindowText
from driftgate_core.model.envelope import Impact, Reversibility
from driftgate_core.model.estate import Environment
from driftgate_core.text import suggestion
from driftgate_core.workflows.runtime.audit import SHORTEST_RETENTION
from driftgate_core.workflows.runtime.context import COMMANDS_PER_MINUTE


def _listen(value: str) -> str:
    host, _, port = value.rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise ValueError('write a host and a port, such as "127.0.0.1:8080"')
    return value


def _target(table: Any, info: ValidationInfo) -> TargetSettings:
    if not isinstance(table, dict):
        raise ValueError("a target is a table, such as [targets.network]")
    kind = str(table.get("kind", "")).strip().lower()
    if kind not in KINDS:
        problem = f"“{kind}” isn't a kind" if kind else "it has no kind"
        raise ValueError(
            f"{problem}; give kind as one of {', '.join(KINDS)}.{suggestion(kind, KINDS)}"
        )
    try:
        target = KINDS[kind].model_validate({**table, "kind": kind}, context=info.context)
    except Broken:
        common = {key: value for key, value in table.items() if key != "git"}
        return BrokenPluginTarget.model_validate({**common, "kind": kind}, context=info.context)
    for registry, names in ((DELIVERIES, [target.delivery]), (ACTIONS, target.extra_actions)):
        for name in (each for each in names if each not in registry):
            raise ValueError(f"nothing installed offers “{name}”.{suggestion(name, registry)}")
    return target


Grant = Annotated[
    str, AfterValidator(lambda text: qualified(text, ID_FORMS) if ":" in text else text)
]
Channel = Annotated[str, AfterValidator(lambda text: qualified(text, CHANNEL_FORMS | SINK_FORMS))]
Count = Annotated[StrictInt, Field(ge=1)]
BoundTable = dict[
    Annotated[Reversibility, AnyCase],
    Annotated[Literal["one", "service", "tenant", "node", "fleet", "none"], AnyCase],
]


_OrFalse = BeforeValidator(
    lambda value: None if value is False else value,
    json_schema_input_type=RuleSettings | Literal[False],
)


def impact_of(word: str) -> Impact | None:
    return None if word == "none" else Impact(word)


class Roles(Table):
    operators: list[Grant] | None = None
    approvers: list[Grant] | None = None
    break_glass: list[Grant] | None = None


class EnvironmentTable(Table):
    channels: list[Channel] = []
    approvals: Count = 1
    break_glass_approvals: Count = 1
    self_approval: StrictBool = False
    expires_after: Duration = timedelta(hours=24)
    ping: Annotated[list[Pinged], OneOrMore] = []
    escalate: Annotated[tuple[EscalationTable, ...], AfterValidator(in_order)] = ()
    unscannable_after: Duration = Environment.unscannable_after
    freezes: tuple[WindowTable, ...] = ()
    windows: Annotated[tuple[WindowText, ...], OneOrMore] = ()
    digest: ReportScheduleTable | None = None
    autonomy: AutonomyTable = AutonomyTable()
    roles: Roles = Roles()
    bound: BoundTable = {}


class HttpTable(Table):
    listen: Annotated[str, AfterValidator(_listen)] = "127.0.0.1:8080"


class HeartbeatTable(Connection):
    # The variable that holds the URL to call.
    url_from: VariableName
    every: Duration = timedelta(minutes=1)


def _runbook_name(value: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,39}", value):
        raise ValueError("a runbook's name has up to 40 lower-case letters, digits and dashes")
    return value


def _a_month_or_more(value: timedelta) -> timedelta:
    if value < SHORTEST_RETENTION:
        raise ValueError("it must be at least 30d, since brakes and reports look back on history")
    return value


class RunbookFile(Table):
    runbooks: dict[Annotated[str, AfterValidator(_runbook_name)], RunbookSettings] = {}


class ConfigFile(RunbookFile, PlatformTables):
    include: Annotated[tuple[Text, ...], OneOrMore] = ()
    database: str = Field("sqlite:///.driftgate/state.db", repr=False)
    state_dir: FilePath | None = None
    not_code: Annotated[tuple[Text, ...], OneOrMore] = ()
    retention: Duration | None = None
    history_retention: Annotated[Duration, AfterValidator(_a_month_or_more)] | None = None
    log_format: Annotated[Literal["text", "json"], AnyCase] = "text"
    commands_per_minute: Count = COMMANDS_PER_MINUTE
    lease: Duration = timedelta(seconds=30)
    drain: Wait = timedelta(seconds=25)
    concurrency: Count = 4
    verify_waits: tuple[Wait, ...] = tuple(timedelta(seconds=each) for each in (1, 3, 8))
    http: HttpTable | None = None
    heartbeat: HeartbeatTable | None = None
    alerts: AlertsSettings = AlertsSettings()
    events: dict[Name, QueueSettings] = {}
    people: dict[Name, Person] = {}
    agents: dict[Name, AgentTable] = {}
    sinks: dict[Name, SinkSettings] = {}
    policies: dict[Name, PolicySettings] = {}
    security: dict[Name, Annotated[RuleSettings | None, _OrFalse]] = {}
    roles: Roles
    bound: BoundTable = {}
    environments: dict[Name, EnvironmentTable] = {}
    targets: dict[Name, Annotated[TargetSettings, BeforeValidator(_target)]]
