"""From what someone typed, or filled in, to an order that a backend can trust."""

import re
from collections.abc import Mapping, Sequence

from driftgate_core.errors import Code, Refusal
from driftgate_core.model.catalog import CatalogAction, Order, Parameter
from driftgate_core.model.target import Target
from driftgate_core.text import clip, some, suggestion


def action_on(target: Target, word: str) -> CatalogAction:
    offered = {each.name: each for each in target.actions}
    if action := offered.get(word.casefold().replace("_", "-").replace("–", "-")):
        return action
    hint = f" It has {some(list(offered), 12)}." if offered else " It has none."
    raise Refusal(
        Code.NOT_FOUND,
        f"{target.name} has no action “{clip(word, 40)}”.{suggestion(word, offered) or hint}",
    )


def usage(action: CatalogAction, target: str) -> str:
    parts = (
        ("{}={}" if it.required else "[{}={}]").format(it.name, it.example)
        for it in action.parameters
    )
    return " ".join(["run", action.name, target, *parts])


def order_for(
    action: CatalogAction, target: str, words: Sequence[str], answers: Mapping[str, str]
) -> Order:
    known = {each.name: each for each in action.parameters}
    given = {name: value for name, value in answers.items() if name in known and value.strip()}

    def wrong(problem: str, field: str | None = None) -> Refusal:
        how = "" if answers.keys() & known else f" For example: {usage(action, target)}"
        return Refusal(Code.BAD_PARAMETER, problem + how, field=field)

    for pair in re.sub(r"\s*=\s*", "=", " ".join(words)).split():
        name, equals, value = pair.rstrip(",").partition("=")
        if not equals:
            raise wrong(f"“{clip(pair, 80)}” isn't KEY=VALUE.")
        if (name := name.casefold()) not in known:
            raise wrong(f"{action.name} takes no “{clip(name, 40)}”.{suggestion(name, known)}")
        if name in given:
            raise wrong(f"{name} is given twice.")
        given[name] = value

    args = {}
    for name, parameter in known.items():
        if name in given:
            if (value_ := _checked(parameter, given[name])) is None:
                raise wrong(f"{name} should be {parameter.form}.", name)
            args[name] = value_
        elif parameter.required:
            raise wrong(f"{name} is missing.", name)
    return Order(action.name, args)


def _checked(parameter: Parameter, typed: str) -> str | None:
    value = typed.strip().strip("\"'`“”‘’")
    if not value.isascii():
        return None
    if isinstance(parameter.allowed, range):
        fits = re.fullmatch(r"\d{1,9}", value) and int(value) in parameter.allowed
        return str(int(value)) if fits else None
    return value.lower() if re.fullmatch(parameter.allowed, value.lower()) else None
