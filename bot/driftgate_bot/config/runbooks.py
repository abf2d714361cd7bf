"""The checks on runbooks that need the rest of the configuration."""

from driftgate_adapters.backends._shared.settings import TargetSettings
from driftgate_adapters.backends.runbooks import template
from driftgate_adapters.backends.runbooks.settings import RunbookSettings, StepSettings
from driftgate_bot.config.mistakes import Mistake
from driftgate_bot.config.names import known
from driftgate_bot.config.schema import ConfigFile
from driftgate_core.model.catalog import CatalogAction
from driftgate_core.policy import orders

# A run's record and its grant go by these names too.
_TAKEN = ("fix", "revert", "restore")


def by_target(file: ConfigFile) -> dict[str, dict[str, RunbookSettings]]:
    found: dict[str, dict[str, RunbookSettings]] = {name: {} for name in file.targets}
    for name, runbook in file.runbooks.items():
        key = f"runbooks.{name}"
        for word in runbook.targets:
            target = known(f"{key}.targets", word, file.targets, "target")
            settings = file.targets[target]
            if name in (
                *_TAKEN,
                *settings.extra_actions,
                *(each.name for each in settings.actions()),
            ):
                raise Mistake(key, "driftgate has an action of that name. Rename it.")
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
    action: CatalogAction = offered[known(key, str(step.action), offered, "action on that target")]
    if action.stands_alone:
        raise Mistake(key, f"{action.name} needs a review of its own, so it can't be a step.")
    for side in ("reversibility", "impact"):
        ours, its = (getattr(each.envelope, side) for each in (runbook, action))
        if ours.rank < its.rank:
            raise Mistake(
                f"{key}.{side}", f"its step {action.name} is {its}, so it can't be milder."
            )
    parameters = {each.name: each for each in action.parameters}
    for name in step.params:
        if name not in parameters:
            raise Mistake(
                key, f"{action.name} takes no “{name}”. It takes {', '.join(parameters)}."
            )
    for name, each in parameters.items():
        value = step.params.get(name)
        fixed = value is not None and not template.names_in(value)
        if (value is None and each.required) or (
            fixed and orders.checked(each, str(value)) is None
        ):
            raise Mistake(key, f"{action.name} needs params.{name} to be {each.form}.")


def _check_offers(key: str, runbook: RunbookSettings, name: str, target: TargetSettings) -> None:
    for rule in runbook.on:
        if (
            "check" in rule
            and "alertname" not in rule
            and rule["check"] not in target.every_check()
        ):
            raise Mistake(f"{key}.on", f"{name} has no check “{rule['check']}”.")
