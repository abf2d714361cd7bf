"""Which policies apply to which targets."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from driftgate_adapters.identity import digest_of
from driftgate_adapters.policies.settings import PolicySettings
from driftgate_bot.config.errors import ConfigError
from driftgate_bot.config.names import require_name
from driftgate_core.model.estate import Estate
from driftgate_core.model.target import Target

_Policies = Mapping[str, PolicySettings]


def _names_of(target: str) -> list[str]:
    """Return the names that cover a target: `live`, `live/eu` and `live/eu/db`."""
    parts = target.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts) + 1)]


def _lists(words: Collection[str], names: Collection[str]) -> bool:
    return not words or any(word.casefold() == name.casefold() for word in words for name in names)


def applying_to(target: Target, policies: _Policies) -> dict[str, PolicySettings]:
    return {
        name: policy
        for name, policy in policies.items()
        if _lists(policy.targets, _names_of(target.name))
        and _lists(policy.environments, [target.environment])
    }


def _check_names(name: str, policy: PolicySettings, estate: Estate) -> None:
    key = f"policies.{name}"
    for word in policy.environments:
        require_name(f"{key}.environments", word, estate.environments, "environment")
    known = {each for target in estate.targets for each in _names_of(target)}
    for word in (each for each in policy.targets if not estate.may_be_unresolved(each)):
        require_name(f"{key}.targets", word, known, "target")
        alone = {name: policy.model_copy(update={"targets": (word,)})}
        if not any(applying_to(target, alone) for target in estate.targets.values()):
            raise ConfigError(
                key, f"“{word}” is in none of its environments, so it would never be checked."
            )


def with_policies(estate: Estate, policies: _Policies) -> Estate:
    """Check the policies' names, and make each a part of its targets' settings.

    A worker that lacks a policy is then found out, as one with any other outdated setting is.
    """
    for name, policy in policies.items():
        _check_names(name, policy, estate)
    checked = {}
    for name, target in estate.targets.items():
        if own := applying_to(target, policies):
            written = {key: [each.run, each.effect] for key, each in own.items()}
            settings = digest_of(target.kind, {"target": target.settings, "policies": written})
            checked[name] = replace(target, settings=settings)
    return replace(estate, targets={**estate.targets, **checked}, with_policies=frozenset(checked))
