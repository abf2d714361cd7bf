"""Builds the core's `Target` from a target's settings."""

from collections.abc import Mapping
from pathlib import Path

from driftgate_adapters.backends._shared.settings import TargetSettings
from driftgate_adapters.backends.plugin_guard import BrokenPluginTarget, extra_actions
from driftgate_adapters.backends.runbooks.settings import RunbookSettings
from driftgate_adapters.identity import digest_of
from driftgate_adapters.settings import labels_of
from driftgate_bot.config.errors import ConfigError
from driftgate_bot.config.schema import ConfigFile
from driftgate_core.model.target import Target


def check_outputs(file: ConfigFile) -> None:
    """Refuse a shared output path: one target would delete the other's files, such as dumps."""
    owners: dict[Path, str] = {}
    for name, settings in file.targets.items():
        for key, path in settings.output_paths().items():
            if (other := owners.setdefault(path, name)) != name:
                raise ConfigError(
                    f"targets.{name}.{key}", f"{other} uses this path too. Choose another."
                )


def build_target(
    name: str, settings: TargetSettings, environment: str, runbooks: Mapping[str, RunbookSettings]
) -> Target:
    own = [runbook.action(key) for key, runbook in runbooks.items()]
    built_in = [action for action in settings.actions() if action.name not in runbooks]
    written = {key: runbook.as_written() for key, runbook in runbooks.items()}
    return Target(
        name=name,
        kind=settings.kind,
        environment=environment,
        observe_only=settings.observe_only(),
        every=settings.every,
        cron=settings.cron,
        timezone=settings.timezone,
        actions=() if settings.observe_only() else (*built_in, *extra_actions(settings), *own),
        alerts=labels_of(settings.alerts),
        has_drift=settings.has_drift,
        check_every=settings.check_interval(),
        timetable=tuple(settings.timetable().items()),
        ignore=settings.ignore,
        patch_verbs=settings.patch_verbs(),
        reports_code=settings.unapplied_code == "report",
        grace=settings.grace,
        has_hosts=settings.has_hosts(),
        identity=settings.identity(),
        settings=digest_of(settings.kind, {"target": settings.for_planning(), "runbooks": written}),
        unresolved=settings.pattern() is not None or isinstance(settings, BrokenPluginTarget),
    )
