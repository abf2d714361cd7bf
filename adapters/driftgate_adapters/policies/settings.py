"""A `[policies.NAME]` table."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from driftgate_adapters.settings import AnyCase, Command, Duration, OneOrMore, Table, Text
from driftgate_core.model.policy_result import Effect


def _not_empty(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names:
        raise ValueError("an empty list would turn the policy off. Leave the key out for all")
    return names


def _with_underscore(word: object) -> object:
    """Take `break-glass` too, as the verb is spelled."""
    return word.replace("-", "_") if isinstance(word, str) else word


_Names = Annotated[tuple[Text, ...], OneOrMore, AfterValidator(_not_empty)]


class PolicySettings(Table):
    run: Command
    effect: Annotated[Effect, AnyCase, BeforeValidator(_with_underscore)] = Effect.DENY
    targets: _Names = ()
    environments: _Names = ()
    timeout: Duration = timedelta(minutes=1)
