"""The checks on runbooks that need the rest of the configuration."""

from driftgate_adapters.backends._shared.settings import TargetSettings
from driftgate_adapters.backends.runbooks import template
from driftgate_adapters.backends.runbooks.settings import RunbookSettings, StepSettings
from driftgate_bot.config.errors import ConfigError
from driftgate_bot.config.names import require_name
from driftgate_bot.config.schema import ConfigFile
from driftgate_core.model.catalog import CatalogAction
from driftgate_core.policy import orders

# Track records and autonomy grants use these names, so a runbook can't.
_RESERVED_NAMES = ("fix", "revert", "restore")


def by_target(file: ConfigFile) -> dict[str, dict[str, RunbookSettings]]:
    found: dict[str, dict[str, RunbookSettings]] = {name: {} for name in file.targets}
    for name, runbook in file.runbooks.items():
        key = f"runbooks.{name}"
        for word in runbook.targets:
            target = require_name(f"{key}.targets", word, file.targets, "target")
            settings = file.targets[target]
            if name in (
                *_RESERVED_NAMES,
                *settings.extra_actions,
                *(each.name for each in settings.actions() if not each.replaceable),
            ):
                raise ConfigError(key, "driftgate has an action of that name. Rename it.")
            for step in runbook.every_step:
                if step.action:
                    _check_action(key, runbook, step, settings)
            _check_offers(key, runbook, target, settings)
            found[target][name] = runbook
    return found


def _check_action(
    key: str, runbook: RunbookSettings, step: StepSettings, target: TargetSettings
) -> None:
    offered = {each.name: each for each in target.actions()}
    action: CatalogAction = offered[
        require_name(key, str(step.action), offered, "action on that target")
    ]
    if action.stands_alone:
        raise ConfigError(key, f"{action.name} needs a review of its own, so it can't be a step.")
    for side in ("reversibility", "impact"):
        of_runbook, of_action = (getattr(each.envelope, side) for each in (runbook, action))
        if of_runbook.rank < of_action.rank:
            raise ConfigError(
                f"{key}.{side}", f"its step {action.name} is {of_action}, so it can't be milder."
            )
    parameters = {each.name: each for each in action.parameters}
    for name in step.params:
        if name not in parameters:
            raise ConfigError(
                key, f"{action.name} takes no “{name}”. It takes {', '.join(parameters)}."
            )
    for name, parameter in parameters.items():
        value = step.params.get(name)
        fixed = value is not None and not template.names_in(value)
        if (value is None and parameter.required) or (
            fixed and orders.checked(parameter, str(value)) is None
        ):
            raise ConfigError(key, f"{action.name} needs params.{name} to be {parameter.form}.")


def _check_offers(key: str, runbook: RunbookSettings, name: str, target: TargetSettings) -> None:
    for rule in runbook.on:
        if "check" in rule and "alertname" not in rule and rule["check"] not in target.all_checks():
            raise ConfigError(f"{key}.on", f"{name} has no check “{rule['check']}”.")
