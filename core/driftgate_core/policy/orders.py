"""Validating typed or form input into an order that a backend can trust."""

import re
from collections.abc import Mapping, Sequence

from driftgate_core import patterns
from driftgate_core.errors import Code, Refusal
from driftgate_core.model.catalog import CatalogAction, Order, Parameter
from driftgate_core.model.target import Target
from driftgate_core.redaction import HIDDEN
from driftgate_core.text import clip, some, suggestion

_NEVER = re.compile(r"^-|\{[{%#]|(^|/)\.\.(/|$)")
_LONGEST = 300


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
        ("{}={}" if parameter.required else "[{}={}]").format(parameter.name, parameter.example)
        for parameter in action.parameters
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

    # A value runs up to the next KEY=, so that it can have spaces.
    for pair in filter(None, re.split(r"\s+(?=[\w-]+\s*=)", " ".join(words))):
        name, equals, value = (part.strip() for part in pair.rstrip(",").partition("="))
        if not equals:
            raise wrong(f"“{clip(pair, 80)}” isn't KEY=VALUE.")
        if (name := name.casefold()) not in known:
            raise wrong(f"{action.name} takes no “{clip(name, 40)}”.{suggestion(name, known)}")
        if name in given:
            raise wrong(f"{name} is given twice.")
        given[name] = value

    args = {}
    for name, parameter in known.items():
        if HIDDEN in given.get(name, ""):
            raise wrong(f"{name} is given as {HIDDEN}, which stands for a hidden value.", name)
        if name in given:
            if (value_ := checked(parameter, given[name])) is None:
                too_long = len(given[name]) > _LONGEST
                form = f"at most {_LONGEST} characters long" if too_long else parameter.form
                raise wrong(f"{name} should be {form}.", name)
            args[name] = value_
        elif parameter.default is not None:
            args[name] = parameter.default
        elif parameter.required:
            raise wrong(f"{name} is missing.", name)
    return Order(action.name, args)


def checked(parameter: Parameter, typed: str) -> str | None:
    """Return the value in its normal form, or None if it isn't allowed.

    A pattern that runs out of time raises a `Refusal`.
    """
    value, allowed = typed.strip().strip("\"'`“”‘’"), parameter.allowed
    if isinstance(allowed, tuple):
        return next(
            (
                choice
                for choice in (value, *allowed)
                if choice in allowed and choice.casefold() == value.casefold()
            ),
            None,
        )
    if isinstance(allowed, range):
        fits = re.fullmatch(r"[0-9]{1,9}", value) and int(value) in allowed
        return str(int(value)) if fits else None
    if parameter.any_case and value.isascii():
        value = value.lower()
    # Whatever the pattern lets through, a value is never an option, a template or a `..` path.
    harmless = value.isprintable() and not _NEVER.search(value) and 0 < len(value) <= _LONGEST
    try:
        return value if harmless and patterns.fullmatch(allowed, value) else None
    except TimeoutError:
        raise Refusal(
            Code.BAD_PARAMETER,
            f"The pattern {clip(allowed, 80)} took too long on this value. "
            "Rewrite it without a repeat inside a repeat.",
            field=parameter.name,
        ) from None
