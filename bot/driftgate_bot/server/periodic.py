"""Periodic tasks. Each is run by whichever server takes its lease first."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, partial

from driftgate_adapters.background import Work
from driftgate_adapters.monitoring.polling import poll
from driftgate_adapters.monitoring.settings import SourceSettings
from driftgate_bot.config.load import Config
from driftgate_bot.server.server_role import ServerRole
from driftgate_core.errors import BackendError
from driftgate_core.text import duration
from driftgate_core.workflows.approval import timetable
from driftgate_core.workflows.findings import checks
from driftgate_core.workflows.health import alerts, truncation
from driftgate_core.workflows.notify.report import post_report
from driftgate_core.workflows.runtime import old_history, retention, shared_secrets
from driftgate_core.workflows.runtime.context import Context

log = logging.getLogger(__name__)
_SCHEDULES, _HEAD, _PRUNING = timedelta(seconds=20), timedelta(minutes=10), timedelta(hours=1)


@dataclass(frozen=True)
class PeriodicTask:
    name: str
    every: timedelta
    work: Work
    # For a target's task: what kind it is, since only so many of a kind run at once, and the
    # environment whose workers share it.
    group: str = ""
    environment: str = ""

    @cached_property
    def lease_name(self) -> str:
        """The lease's name. It includes the interval, so a new interval applies at once."""
        return f"{self.name}, every {duration(self.every)}"


def polls(ctx: Context, config: Config) -> list[PeriodicTask]:
    async def ask(name: str, source: SourceSettings) -> None:
        redactor = await shared_secrets.redactor_for(ctx)
        try:
            answer = await poll(source, config.variables, redactor, ctx.clock)
        except BackendError as error:
            await alerts.poll_failed(ctx, name, redactor.text(str(error)))
        else:
            await alerts.polled(ctx, name, answer)

    sources = config.file.alerts.poll.items()
    return [
        PeriodicTask(f"the poll of {name}", source.every, partial(ask, name, source))
        for name, source in sources
    ]


async def _log_head(ctx: Context) -> None:
    """Log the audit log's last hash, so that shipped logs have it for `audit verify --expect`."""
    async with ctx.store.read() as reader:
        head = await reader.audit.head()
    log.info("the audit log ends at event %s, with the hash %s", head.seq, head.hash)


def periodic_tasks(ctx: Context, config: Config, role: ServerRole) -> Iterator[PeriodicTask]:
    yield PeriodicTask("the audit log's head", _HEAD, partial(_log_head, ctx))
    if keep := config.file.retention:
        yield PeriodicTask(
            f"pruning after {duration(keep)}", _PRUNING, partial(retention.prune, ctx, keep)
        )
    if keep := config.file.history_retention:
        remove = partial(old_history.remove, ctx, keep)
        yield PeriodicTask(f"removing history after {duration(keep)}", timedelta(days=1), remove)
    yield PeriodicTask("forgetting old leases", _PRUNING, partial(retention.forget_leases, ctx))
    yield PeriodicTask("forgetting old events", _PRUNING, partial(retention.forget_events, ctx))
    if role.listens:
        yield from polls(ctx, config)
        yield PeriodicTask(
            "forgetting truncated alerts", _PRUNING, partial(truncation.forget_old, ctx)
        )
    for name, target in ctx.estate.targets.items():
        if target.check_every and role.works_on(target.environment):
            work = partial(checks.check, ctx, target)
            yield PeriodicTask(
                f"the checks of {name}", target.check_every, work, "checks", target.environment
            )
        if target.timetable and role.works_on(target.environment):
            follow = partial(timetable.keep, ctx, target)
            yield PeriodicTask(
                f"the schedule of {name}", _SCHEDULES, follow, "actions", target.environment
            )
    for name, environment in ctx.estate.environments.items():
        if environment.digest:
            yield PeriodicTask(
                f"the digest of {name}", _SCHEDULES, partial(post_report, ctx, environment)
            )
